# Completes tilesweep's commands, options and their values in bash, and otherwise file names.
_tilesweep() {
  mapfile -t COMPREPLY < <(printf '%s\n' "${COMP_WORDS[@]:1:COMP_CWORD}" | "${COMP_WORDS[0]}" complete 2>/dev/null)
}
complete -o default -F _tilesweep tilesweep
