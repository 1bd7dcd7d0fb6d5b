#include "families/vendor.h"

#include "families/cublaslt/matmul.h"
#include "families/family.h"

namespace tilesweep {

std::string vendor_name(const DeviceInfo& device) {
  return device.backend == Backend::cuda && cublaslt::installed_version() != 0 ? "cuBLASLt" : "";
}

void start_vendor_library(const DeviceInfo& device) {
  default_family().operation->vendor_plans(device,
                                           {.m = 64, .n = 64, .k = 64, .lda = 64, .ldw = 64, .ldd = 64}, 1);
}

}  // namespace tilesweep
