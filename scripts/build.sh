#!/usr/bin/env bash
# Installs what is missing, and builds build/tilesweep and build/libtilesweep.so. Arguments name more targets.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
exec >&2

# Runs that start together, such as the shards of one sweep, take turns. Some network file systems cannot lock.
mkdir -p "$build"
exec {lock}>"$build/.lock"
flock "$lock" || true

configure
if [[ ! -x $build/tilesweep ]]; then echo "Building tilesweep, which takes a few minutes the first time"; fi
cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target all "$@" |
  sed --unbuffered '/Re-checking globbed directories/d; /no work to do/d; /GLOB mismatch/d'
