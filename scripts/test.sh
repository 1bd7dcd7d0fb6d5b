#!/usr/bin/env bash
# Installs what is missing, builds, and runs the C++ and the Python tests. Both list what they skip.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

"$root/scripts/build.sh" tests tilesweep_fitting
python=${PYTHON:-python3}
if ! "$python" -c 'import pytest' 2>/dev/null; then
  install_packages python3-pytest
  python=/usr/bin/python3
fi

if [[ -n ${TILESWEEP_TEST_DATA:-} ]]; then TILESWEEP_TEST_DATA=$(realpath "$TILESWEEP_TEST_DATA"); fi
TILESWEEP_CACHE_DIR=$(mktemp -d)
trap 'rm -rf "$TILESWEEP_CACHE_DIR"' EXIT
export TILESWEEP_CACHE_DIR TILESWEEP_BIN=$build/tilesweep
unset TILESWEEP_CONFIG_DIR TILESWEEP_MISS_LOG
cd "$root"

status=0
ctest --test-dir "$build" --output-on-failure --no-tests=error --timeout 600 || status=1
# ctest lists the skipped tests, and its log has their reasons.
grep '^SKIPPED: ' "$build/Testing/Temporary/LastTest.log" || true
"$python" -m pytest -ra --quiet tests || status=1
exit "$status"
