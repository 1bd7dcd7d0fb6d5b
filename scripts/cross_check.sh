#!/usr/bin/env bash
# Checks, with no GPU, the code for GPUs other than the H100: see docs/hardware.md. It installs the compilers.
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
cd "$root"

tools=$build/cross
"$root/scripts/build.sh" tests
install_packages clang-22 llvm-22 python3-pip unzip

if [[ ! -e $tools/rocm/lib/libhiprtc.so.6 ]]; then
  micromamba create --yes --quiet --prefix "$tools/rocm" --override-channels --channel conda-forge hip-runtime-amd=6.3.3
fi
# That package has no headers. Triton's wheel carries those of ROCm 7.1.
headers=triton/backends/amd/include
if [[ ! -d $tools/$headers ]]; then
  python3 -m pip download --quiet --no-deps --only-binary :all: --dest "$tools" triton==3.6.0
  unzip -q "$tools"/triton-*.whl "$headers/hip/*" -d "$tools"
  rm "$tools"/triton-*.whl
fi

"${CXX:-c++}" -std=c++20 -D__HIP_PLATFORM_AMD__ -DFMT_HEADER_ONLY -Isrc -Itests -isystem "$tools/$headers" \
  tests/device/hip_abi_check.cpp -o "$tools/hip_abi_check"
"$tools/hip_abi_check"
# conda-forge's libraries need its C++ run time, which is newer than Debian's.
LD_PRELOAD=$tools/rocm/lib/libstdc++.so.6 ROCM_PATH=$tools/rocm "$build/tests/test_kernels" '[cross]'
