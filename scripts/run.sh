#!/usr/bin/env bash
# Installs what is missing, builds, and runs `tilesweep ARGS...`. With no arguments, runs a small demo.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

"$root/scripts/build.sh" </dev/null
if (($#)); then exec "$build/tilesweep" "$@"; fi

step() {
  printf '\n$ tilesweep %s\n' "$*" >&2
  "$build/tilesweep" "$@"
}

rm -rf "$build/demo"
mkdir "$build/demo"
cd "$build/demo"
size=512
if [[ $("$build/tilesweep" devices --json) =~ \"id\":\ \"(cuda|hip): ]]; then size=4096; fi
step tune --nk "${size}x$size" --m 1,16,128 --db demo.db
step export-configs --db demo.db --out configs
step validate-config-schema configs
printf '\nThe database and the tables are in %s\n' "$PWD" >&2
