#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "launch/geometry.h"

namespace tilesweep {

// "cuda", "hip" or "cpu"
std::string_view backend_name(Backend backend);

struct DeviceInfo {
  std::string id;  // "cuda:0", "hip:1" or "cpu"
  Backend backend = Backend::cpu;
  std::string name;
  std::string arch;              // As in table names: "sm90", "gfx942", "cpu".
  std::string uuid;              // Empty for a CPU.
  int sm_count = 0;              // Multiprocessors, compute units or cores.
  std::int64_t cache_bytes = 0;  // The last-level cache.
  std::int64_t memory_bytes = 0;
  double memory_gbps = 0;  // Peak bandwidth, or 0 if unknown.
  std::string driver;
  std::string compiler;  // Compiler::identity()
  int shared_bytes = 0;  // The most shared memory that a block can have, or 0 if unknown.
};

// A device's identity, such as "sm90-132sm-80gb". A GPU's name plays no part, because it varies with the
// driver and the vendor of the board. A CPU's does, because its architecture is always "cpu".
std::string device_model(const DeviceInfo& device);

}  // namespace tilesweep
