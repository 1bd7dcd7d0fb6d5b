#include "launch/grid_caps.h"

#include <algorithm>

#include "support/error.h"

namespace tilesweep {
namespace {

constexpr std::int64_t kMaxCudaBlockZ = 64;

std::int64_t cap_axis(std::int64_t blocks, std::int64_t block_threads, std::int64_t plane,
                      const GridCap& cap) {
  if (block_threads < 1 || plane < 1) throw UsageError("a launch needs at least one thread and one block");
  const bool hip = cap.backend == Backend::hip;
  if (blocks == 0 || cap.policy == CapPolicy::never || (cap.policy == CapPolicy::overflow_only && !hip)) {
    return blocks;
  }
  // Divided in two steps, because the product can overflow.
  std::int64_t limit = kMaxLaunchThreads / block_threads / plane;
  if (limit == 0 && hip) {
    throw UsageError("{} blocks of {} threads reach HIP's limit of 2^32 threads", plane, block_threads);
  }
  if (cap.policy == CapPolicy::always) limit = std::min(limit, kCappedBlocksPerSm * cap.sm_count / plane);
  return std::min(blocks, std::max<std::int64_t>(limit, 1));
}

void check_axes(const char* what, const Dim3& dim, const Dim3& limit) {
  if (std::min({dim.x, dim.y, dim.z}) < 1 || dim.x > limit.x || dim.y > limit.y || dim.z > limit.z) {
    throw UsageError("the {} {} is outside (1, 1, 1) to {}", what, dim_text(dim), dim_text(limit));
  }
}

}  // namespace

std::int64_t cap_grid_x(std::int64_t wanted, std::int64_t block_threads, std::int64_t yz_plane,
                        const GridCap& cap) {
  return cap_axis(std::min(wanted, kMaxGridX), block_threads, yz_plane, cap);
}

std::int64_t cap_grid_y(std::int64_t wanted, std::int64_t block_threads, std::int64_t xz_plane,
                        const GridCap& cap) {
  return cap_axis(std::min(wanted, kMaxGridYZ), block_threads, xz_plane, cap);
}

void check_launch_limits(const Geometry& launch, Backend backend) {
  const bool hip = backend == Backend::hip;
  check_axes("grid", launch.grid, {kMaxGridX, kMaxGridYZ, kMaxGridYZ});
  check_axes("block", launch.block,
             {kMaxBlockThreads, kMaxBlockThreads, hip ? kMaxBlockThreads : kMaxCudaBlockZ});
  if (launch.block.volume() > kMaxBlockThreads) {
    throw UsageError("the block {} has more than {} threads", dim_text(launch.block), kMaxBlockThreads);
  }
  if (!hip) return;
  if (launch.cluster != Dim3{}) throw UsageError("HIP has no clusters");
  if (launch.grid.volume() > kMaxLaunchThreads / launch.block.volume()) {
    throw UsageError("the grid {} of {} threads a block reaches HIP's limit of 2^32 threads",
                     dim_text(launch.grid), launch.block.volume());
  }
}

std::string dim_text(const Dim3& dim) { return fmt::format("({}, {}, {})", dim.x, dim.y, dim.z); }

}  // namespace tilesweep
