#pragma once

#include <memory>

#include "families/kernel.h"

namespace tilesweep {

// The kernel "cpu", kernels/gemm_cpu.cpp, for any of the GEMM operations.
std::shared_ptr<const Kernel> cpu_gemm_kernel(const Operation& operation);

}  // namespace tilesweep
