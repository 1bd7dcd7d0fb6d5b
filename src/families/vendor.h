// The vendor's own GEMM library, as the peer that results are compared with.
#pragma once

#include <string>

#include "device/device_info.h"

namespace tilesweep {

// Empty if the device has no such library, or it is not installed.
std::string vendor_name(const DeviceInfo& device);

// Starts the library on the current device, which otherwise its first use does.
void start_vendor_library(const DeviceInfo& device);

}  // namespace tilesweep
