// The vendor's own GEMM library, as the peer that results are compared with.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "families/kernel.h"

namespace tilesweep {

// Empty if the device has no such library, or it is not installed.
std::string vendor_name(const DeviceInfo& device);

// Up to `count` of its algorithms for a call on the current device, its default first. Empty if it has none.
// They take the same operands as our kernels, except that block scales may be read in another order, from
// buffers that must be padded to a multiple of 4 scales each way. So verify them with scales that are all
// equal.
std::vector<std::unique_ptr<Plan>> vendor_plans(const DeviceInfo& device, const Operation& operation,
                                                const Call& call, int count);

}  // namespace tilesweep
