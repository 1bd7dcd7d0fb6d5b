#pragma once

#include "families/kernel.h"

namespace tilesweep {

// cuBLASLt's dense 16-bit products, as a kernel that is tuned and launched like ours.
std::shared_ptr<const Kernel> make_cublaslt_kernel();

}  // namespace tilesweep
