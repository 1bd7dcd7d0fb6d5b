#pragma once

#include <cstdint>
#include <optional>

#include "launch/geometry.h"

namespace tilesweep {

// The most CTAs that a cluster may have on every GPU that has clusters.
inline constexpr std::int64_t kMaxClusterSize = 8;
// What PAIR_CTA stands for.
inline constexpr Dim3 kPairCta{2, 1, 1};

// The two conventions for asking for clusters. A launch names at most one.
struct ClusterRequest {
  // The grid counts all CTAs and this shape regroups them, so each grid axis is a multiple of it.
  std::optional<Dim3> ctas_per_cga = std::nullopt;
  // The grid counts programs, and each becomes a cluster of this many CTAs along x.
  std::optional<std::int64_t> num_ctas = std::nullopt;
};

// `launch` with its grid and cluster as the driver takes them. Throws UsageError if both conventions are
// named, the cluster is empty or too large, or the grid cannot be regrouped.
Geometry with_clusters(Geometry launch, const ClusterRequest& request);

// The smallest grid that holds `grid` and is made of whole clusters.
Dim3 whole_clusters(const Dim3& grid, const Dim3& cluster);

}  // namespace tilesweep
