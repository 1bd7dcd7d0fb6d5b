#pragma once

#include "families/vendor.h"

namespace tilesweep {

// Null if cuBLASLt is not installed.
std::unique_ptr<VendorLibrary> open_cublaslt(Device& device);

}  // namespace tilesweep
