#pragma once

#include <memory>

#include "families/gemm/format.h"
#include "families/kernel.h"

namespace tilesweep {

// The kernel "cpu", kernels/gemm_cpu.cpp, for any of the GEMM formats.
std::shared_ptr<const Kernel> cpu_gemm_kernel(const GemmFormat& format);

}  // namespace tilesweep
