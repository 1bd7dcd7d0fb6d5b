#pragma once

#include <string>

#include "device/device.h"

namespace tilesweep::cuda {

// Clocks, throttling and other users of the GPU with this UUID. All unknown where NVML is missing.
DeviceConditions read_conditions(const std::string& uuid);

}  // namespace tilesweep::cuda
