#include "families/vendor.h"

#include "families/cublaslt/cublaslt.h"

namespace tilesweep {

std::unique_ptr<VendorLibrary> open_vendor_library(Device& device) {
  return device.info().backend == Backend::cuda ? open_cublaslt(device) : nullptr;
}

}  // namespace tilesweep
