#compdef tilesweep
# Completes tilesweep's commands, options and their values in zsh, and otherwise file names.
_tilesweep() {
  local -a found
  found=(${(f)"$(printf '%s\n' "${(@)words[2,CURRENT]}" | "${words[1]}" complete 2>/dev/null)"})
  if ((${#found})); then
    compadd -U -- "${found[@]}"
  else
    compset -P '--*='
    _files
  fi
}

# From $fpath this file is the function's body. It can also be sourced.
if [[ ${funcstack[1]} == _tilesweep ]]; then _tilesweep "$@"; else compdef _tilesweep tilesweep; fi
