#pragma once

#include <cstdint>

namespace tilesweep {

enum class Backend : std::uint8_t { cuda, hip, cpu };

struct Dim3 {
  std::int64_t x = 1;
  std::int64_t y = 1;
  std::int64_t z = 1;

  constexpr std::int64_t volume() const { return x * y * z; }
  bool operator==(const Dim3&) const = default;
};

// A launch as the driver takes it: `grid` counts all blocks, and `cluster` regroups them.
struct Geometry {
  Dim3 grid;
  Dim3 block;
  Dim3 cluster;
  int shared_bytes = 0;
};

}  // namespace tilesweep
