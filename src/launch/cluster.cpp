#include "launch/cluster.h"

#include <algorithm>

#include "launch/grid_caps.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace tilesweep {

Geometry with_clusters(Geometry launch, const ClusterRequest& request) {
  if (request.ctas_per_cga && request.num_ctas) throw UsageError("name ctas_per_cga or num_ctas, not both");
  const Dim3 cluster = request.ctas_per_cga.value_or(Dim3{request.num_ctas.value_or(1), 1, 1});
  const auto [shortest, longest] = std::minmax({cluster.x, cluster.y, cluster.z});
  if (shortest < 1 || longest > kMaxClusterSize || cluster.volume() > kMaxClusterSize) {
    throw UsageError("a cluster has 1 to {} CTAs, not {}", kMaxClusterSize, dim_text(cluster));
  }
  if (request.num_ctas) {
    if (launch.grid.x > kMaxGridX / cluster.x) {
      throw UsageError("{} programs of {} CTAs are more than {} blocks", launch.grid.x, cluster.x, kMaxGridX);
    }
    launch.grid.x *= cluster.x;
  } else if (whole_clusters(launch.grid, cluster) != launch.grid) {
    throw UsageError("the grid {} is not a multiple of ctas_per_cga {}", dim_text(launch.grid),
                     dim_text(cluster));
  }
  launch.cluster = cluster;
  return launch;
}

Dim3 whole_clusters(const Dim3& grid, const Dim3& cluster) {
  return {round_up(grid.x, cluster.x), round_up(grid.y, cluster.y), round_up(grid.z, cluster.z)};
}

}  // namespace tilesweep
