#pragma once

#include <string_view>
#include <vector>

#include "device/device.h"

namespace tilesweep {

// The devices that `wanted` names: "auto" for the first GPU, "all" for every GPU, or IDs with commas between
// them. Only where there is no GPU do the first two give the CPU. Throws UsageError.
std::vector<DeviceInfo> choose_devices(const std::vector<Discovery>& discoveries, std::string_view wanted);
// The same, where `wanted` must name only one.
DeviceInfo choose_one_device(const std::vector<Discovery>& discoveries, std::string_view wanted);

}  // namespace tilesweep
