#pragma once

#include "families/gemm/format.h"
#include "families/kernel.h"

namespace tilesweep {

// The GEMM of kernels/gemm_hopper.cu, for sm90.
std::shared_ptr<const Kernel> make_hopper_kernel(const GemmFormat& format);

}  // namespace tilesweep
