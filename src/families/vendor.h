#pragma once

#include <memory>
#include <string>
#include <vector>

#include "families/kernel.h"

namespace tilesweep {

// The vendor's own GEMM library, which results are compared with.
class VendorLibrary {
 public:
  virtual ~VendorLibrary() = default;

  virtual std::string name() const = 0;
  // Up to `count` of its algorithms for a call, its default first. Empty if it has none. They take the same
  // operands as our kernels, except that block scales may be read in another order, from buffers that must be
  // padded to a multiple of 4 scales each way. So verify them with scales that are all equal.
  virtual std::vector<std::unique_ptr<Plan>> plans(const Operation& operation, const Call& call,
                                                   int count) = 0;
};

// Null if the device has no such library, or it is not installed.
std::unique_ptr<VendorLibrary> open_vendor_library(Device& device);

}  // namespace tilesweep
