#include "device/device_info.h"

#include <fmt/format.h>

#include "support/arithmetic.h"

namespace tilesweep {

std::string device_model(const DeviceInfo& device) {
  if (device.backend == Backend::cpu) return fmt::format("cpu-{}core-{}", device.sm_count, device.name);
  // Drivers and ECC keep back a varying few percent of the memory, so round up to the size that is sold.
  const std::int64_t gib = round_up(ceil_div(device.memory_bytes, std::int64_t{1} << 30), 8);
  return fmt::format("{}-{}sm-{}gb", device.arch, device.sm_count, gib);
}

}  // namespace tilesweep
