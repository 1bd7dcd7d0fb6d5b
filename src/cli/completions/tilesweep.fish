# Completes tilesweep's commands, options and their values in fish, and otherwise file names.
function __tilesweep_complete
    set --local words (commandline --current-process --tokenize --cut-at-cursor)
    set --local word (commandline --current-token --cut-at-cursor)
    printf '%s\n' $words[2..] "$word" | $words[1] complete 2>/dev/null | string match --regex '.+'
end
complete --command tilesweep --condition '__tilesweep_complete >/dev/null' --no-files --arguments '(__tilesweep_complete)'
