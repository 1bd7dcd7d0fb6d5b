#!/usr/bin/env bash
# Runs the whole test suite on the first GPU here. Unlike test.sh, which would skip, it fails if there is none.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

"$root/scripts/build.sh"
devices=$("$build/tilesweep" devices)
echo "$devices"
grep --quiet --extended-regexp '\b(cuda|hip):0\b' <<<"$devices" || { echo "There is no GPU to test" >&2 && exit 1; }
exec "$root/scripts/test.sh"
