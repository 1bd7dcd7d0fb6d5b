#pragma once

#include <cstdint>
#include <string>

#include "launch/geometry.h"

namespace tilesweep {

inline constexpr std::int64_t kMaxGridX = (std::int64_t{1} << 31) - 1;
inline constexpr std::int64_t kMaxGridYZ = 65535;
inline constexpr std::int64_t kMaxBlockThreads = 1024;
// HIP's limit on blocks times threads, taken over the whole launch.
inline constexpr std::int64_t kMaxLaunchThreads = (std::int64_t{1} << 32) - 1;
inline constexpr std::int64_t kCappedBlocksPerSm = 64;

// The driver's own limit on an axis holds under every policy.
enum class CapPolicy : std::uint8_t {
  always,         // Keeps the launch within kMaxLaunchThreads and kCappedBlocksPerSm.
  overflow_only,  // Keeps it within kMaxLaunchThreads, on HIP alone.
  never,
};

struct GridCap {
  CapPolicy policy = CapPolicy::overflow_only;
  Backend backend = Backend::cuda;
  int sm_count = 1;
};

// How many blocks to launch along one axis, for a kernel that strides over the `wanted` ones. The plane is
// the product of the other two axes, which stay as they are. The answer is 0 only if `wanted` is. Throws
// UsageError if the plane alone is too much for HIP, unless the policy is `never`.
std::int64_t cap_grid_x(std::int64_t wanted, std::int64_t block_threads, std::int64_t yz_plane,
                        const GridCap& cap);
std::int64_t cap_grid_y(std::int64_t wanted, std::int64_t block_threads, std::int64_t xz_plane,
                        const GridCap& cap);

// Throws UsageError that names the limit if the back end's driver would refuse this grid, block or cluster.
void check_launch_limits(const Geometry& launch, Backend backend);

// "(2, 1, 1)"
std::string dim_text(const Dim3& dim);

}  // namespace tilesweep
