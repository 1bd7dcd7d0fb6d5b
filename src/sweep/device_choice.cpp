#include "sweep/device_choice.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "problem/text.h"

namespace tilesweep {

std::vector<DeviceInfo> choose_devices(const std::vector<Discovery>& discoveries, std::string_view wanted) {
  std::vector<DeviceInfo> found;
  for (const Discovery& discovery : discoveries) {
    found.insert(found.end(), discovery.devices.begin(), discovery.devices.end());
  }
  if (found.empty()) throw Error("no device can be used; `tilesweep devices` says why");
  if (wanted == "auto" || (found.size() == 1 && wanted == "all")) return {found.front()};
  if (wanted == "all") {
    std::erase_if(found, [](const DeviceInfo& device) { return device.backend == Backend::cpu; });
    return found;
  }

  std::vector<DeviceInfo> chosen;
  for (const auto& id : split_at(wanted, ",")) {
    const auto device = std::ranges::find(found, id, &DeviceInfo::id);
    if (device == found.end()) {
      for (const Discovery& discovery : discoveries) {
        if (discovery.problem.empty() || !id.starts_with(backend_name(discovery.backend))) continue;
        throw UsageError("device '{}' is not available: {}", id, discovery.problem);
      }
      std::vector<std::string> ids(found.size());
      std::ranges::transform(found, ids.begin(), &DeviceInfo::id);
      throw UsageError("there is no device '{}': use auto, all or {}", id, fmt::join(ids, ", "));
    }
    // Two workers on one GPU would disturb each other's times. Those on the CPU have a core each.
    if (device->backend != Backend::cpu && std::ranges::count(chosen, id, &DeviceInfo::id) > 0) {
      throw UsageError("device '{}' is named twice", id);
    }
    chosen.push_back(*device);
  }
  return chosen;
}

DeviceInfo choose_one_device(const std::vector<Discovery>& discoveries, std::string_view wanted) {
  const std::vector<DeviceInfo> chosen = choose_devices(discoveries, wanted);
  if (chosen.size() > 1) throw UsageError("bench takes one device, but '{}' names {}", wanted, chosen.size());
  return chosen.front();
}

}  // namespace tilesweep
