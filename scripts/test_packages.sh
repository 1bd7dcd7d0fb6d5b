#!/usr/bin/env bash
# Installs the CMake package, and a wheel built from the last commit, outside the checkout, and uses each there.
# If PYTHON has PyTorch, the wheel's package is called too. Building the wheel compiles everything again, unless
# `build` was compiled through ccache as .ci/run does it.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

"$root/scripts/build.sh"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export TILESWEEP_CACHE_DIR=$scratch/cache
unset TILESWEEP_CONFIG_DIR TILESWEEP_MISS_LOG TILESWEEP_LIBRARY PYTHONPATH

# check_install PROGRAM PREFIX OUT: tunes the C example's shape into the tables OUT.
check_install() {
  "$1" tune --device cpu --shape 2x24x128 --db "$3.db"
  "$1" export-configs --db "$3.db" --out "$3"
  "$1" validate-config-schema --strict "$3"
  diff --recursive "$root/schemas" "$2/share/tilesweep/schemas"
  if [[ -d $root/db/configs ]]; then diff --recursive "$root/db/configs" "$2/share/tilesweep/configs"; fi
  # Only the C and C++ run times may come from the system.
  ! ldd "$2/bin/tilesweep" "$2"/lib*/libtilesweep.so.1 | grep '=>' |
    grep -Ev "=> $scratch/|lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)\.so" || return 1
}

echo "== cmake --install"
cmake --install "$build" --prefix "$scratch/first" >/dev/null
mv first moved
check_install moved/bin/tilesweep moved cmake-tables
cmake -S moved/share/tilesweep/examples/c -B example -G Ninja --log-level=WARNING -DCMAKE_PREFIX_PATH="$scratch/moved"
cmake --build example
TILESWEEP_CONFIG_DIR=cmake-tables example/linear | tee example.txt
grep --quiet '"tuned":true' example.txt

echo "== pip install"
python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
python3 -m venv venv
# With the same compiler name and relative paths as `build`, ccache has every object.
CXX=${CXX:-c++} TMPDIR=$scratch CCACHE_BASEDIR=$scratch venv/bin/pip wheel --quiet --disable-pip-version-check \
  --config-settings build-dir=build --wheel-dir dist "git+file://$root"
venv/bin/pip install --quiet --disable-pip-version-check --no-index dist/tilesweep-*-py3-none-linux_*.whl
package=$(venv/bin/python -c 'import tilesweep; assert tilesweep.__version__; print(tilesweep.__path__[0])')
check_install venv/bin/tilesweep "$package" wheel-tables

if "${PYTHON:-python3}" -c 'import torch' 2>/dev/null; then
  TILESWEEP_CONFIG_DIR=wheel-tables PYTHONPATH=$(dirname "$package") "${PYTHON:-python3}" - <<'END'
import tilesweep, torch

x, w = torch.ones(2, 128).bfloat16(), torch.ones(24, 128).bfloat16()
assert tilesweep.linear(x, w).eq(128).all() and tilesweep.explain(tilesweep.linear, x, w)["tuned"]
END
  cat >copy_rows.py <<'END'
import tilesweep, torch

tunable = tilesweep.Tunable(
    "COPY", {"B": [1]}, lambda p, device: torch.randn(p.m), lambda config, x: x.clone(), lambda x: x
)
END
  for program in moved/bin/tilesweep venv/bin/tilesweep; do
    "$program" tune --kernel copy_rows.py --python "${PYTHON:-python3}" --device cpu --shape 2x1x1 --db "${program%%/*}.db"
  done
else
  echo "SKIPPED: calling the wheel from PyTorch, which is not installed"
fi
echo "Both packages work"
