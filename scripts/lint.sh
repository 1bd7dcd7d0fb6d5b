#!/usr/bin/env bash
# Runs every linter. `scripts/lint.sh MODULE...` checks only the C++ of those modules and their tests; the
# modules "kernels" and "benchmarks" stand for those folders.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
cd "$root"

# Releases format and warn differently, so each tool is pinned.
clang_format=clang-format-14
clang_tidy=clang-tidy-19
python_linters=(ruff==0.17.8 mypy==2.5.0)

failed=()
check() {
  echo "== $1" >&2
  "$@" || failed+=("$1")
}

format_cpp() {
  find "$@" -type f -regex '.*\.\(h\|c\|cpp\|cu\|cuh\)' -print0 | xargs -0 "$clang_format" --dry-run --Werror
}

# Each unity unit holds a whole module, so that the libraries' headers are parsed once for all its files.
tidy_host() {
  find "${@/#/$build/}" -path '*/Unity/*' -name 'unity_*.cxx' -printf '%s %p\0' | sort -zrn | cut -zd' ' -f2- |
    xargs -0 -r -n1 -P"$(nproc)" "$clang_tidy" --quiet -p "$build" --config-file=.clang-tidy \
      --header-filter="$root/(src|tests|kernels|benchmarks)/" --extra-arg=-Wno-unknown-warning-option 2>&1 |
    sed '/^[0-9]* warnings* generated/d'
}

tidy_kernels() {
  "$clang_tidy" --quiet --header-filter=kernels/ kernels/gemm_cpu.cpp -- -std=gnu++17 -I. -Wall -Wextra \
    -DBLOCK_SIZE_{M=48,N=96,K=512} -DTILE_{M=2,N=6} \
    -DTS_GEMM_TRAITS='GemmTraits<Fp8, Bf16, true, true, epilogue::Steps<epilogue::Scale, epilogue::AddBias, epilogue::StoreAs<Bf16>>>'
}

lint_python() {
  local tools=$build/linters sources
  if [[ $(cat "$tools/installed" 2>/dev/null) != "${python_linters[*]}" ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
    python3 -m venv "$tools" && "$tools/bin/pip" install --quiet "${python_linters[@]}" || return
    echo "${python_linters[*]}" >"$tools/installed"
  fi
  mapfile -t sources < <(find src scripts benchmarks -name '*.py')
  check "$tools/bin/ruff" check --quiet
  check "$tools/bin/ruff" format --quiet --diff
  if ((${#sources[@]})); then check "$tools/bin/mypy" --strict --ignore-missing-imports "${sources[@]}"; fi
}

folders=()
for module in "$@"; do
  [[ -d src/$module || $module == kernels || $module == benchmarks ]] ||
    { echo "There is no module '$module'" >&2 && exit 2; }
  for folder in {src/,tests/,}"$module"; do [[ ! -d $folder ]] || folders+=("$folder"); done
done

install_packages "$clang_format" "$clang_tidy" shellcheck
configure
cmake --build "$build" --target build.ninja >/dev/null

if (($# == 0)); then
  check format_cpp src tests kernels examples benchmarks
  check shellcheck --external-sources --source-path=scripts .ci/run scripts/*.sh
  lint_python || failed+=(pip)
  check tidy_kernels
  check tidy_host src tests benchmarks
else
  check format_cpp "${folders[@]}"
  units=()
  for module; do
    for folder in "src/$module" "tests/CMakeFiles/test_$module.dir" "$module"; do
      [[ ! -d $build/$folder ]] || units+=("$folder")
    done
    if [[ $module == kernels ]]; then check tidy_kernels; fi
  done
  if ((${#units[@]})); then check tidy_host "${units[@]}"; fi
fi

if ((${#failed[@]})); then
  echo "Failed: ${failed[*]}" >&2
  exit 1
fi
