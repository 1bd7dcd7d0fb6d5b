// Maps a cluster's tile number to this CTA's part of D and of K.
#pragma once

#include "kernels/hopper/config.cuh"
#include "kernels/scheduler/group_walk.h"

namespace tilesweep::hopper {

// A CTA of a cluster at the edge of D may get a tile that lies wholly outside. It still runs the main loop,
// because its peers depend on its multicast loads.
struct Tile {
  int m;      // The first row of A and D.
  int n;      // The first column of D.
  int m_end;  // The end of the matrix or group.
  int group;
  KRange k;
  bool last = false;  // Known to be this CTA's last.
};

// A cluster has cluster_m x cluster_n x splits CTAs, and the grid's clusters lie along x. cluster_m and
// cluster_n are powers of two.
TS_INLINE int in_clusters(const Arguments& args, int ctas) {
  return kMulticast ? ctas >> (__ffs(args.cluster_m) - 1) : ctas;
}
TS_INLINE int cluster_index(const Arguments& args) { return in_clusters(args, blockIdx.x); }
TS_INLINE int cluster_count(const Arguments& args) { return in_clusters(args, gridDim.x); }
TS_INLINE int m_in_cluster(const Arguments& args) {
  return kMulticast ? blockIdx.x & (args.cluster_m - 1) : 0;
}
TS_INLINE int n_in_cluster() { return kMulticast ? blockIdx.y : 0; }
TS_INLINE int split_index() { return kSplitK ? blockIdx.z : 0; }
TS_INLINE int ctas_per_split(const Arguments& args) {
  return kMulticast ? args.cluster_m * args.cluster_n : 1;
}

TS_INLINE bool multicasts(const Arguments& args) { return ctas_per_split(args) > 1; }

// This CTA's share of K under split-K, and otherwise all of it.
TS_INLINE KRange split_range(const Arguments& args) {
  if constexpr (!kSplitK) return {0, args.k_tiles_per_split};
  const int split = split_index();
  return {split * args.k_tiles_per_split + min(split, args.long_splits),
          args.k_tiles_per_split + (split < args.long_splits ? 1 : 0)};
}

TS_INLINE Tile place_in_cluster(const Arguments& args, TileIndex index, int m_begin, int m_end, int group) {
  if constexpr (kMulticast) {
    index = {index.m * args.cluster_m + m_in_cluster(args), index.n * args.cluster_n + n_in_cluster()};
  }
  return {m_begin + index.m * block_m(args), index.n * block_n(args), m_end, group, split_range(args)};
}

struct DenseTiles {
  TS_INLINE bool locate(const Arguments& args, int index, Tile& tile) const {
    const int tiles = args.tiles_m * args.tiles_n;
    WorkUnit unit{index, split_range(args), !kDynamicScheduler && index + cluster_count(args) >= tiles};
    if (kStreamK ? !args.stream_k.locate(cluster_index(args), index, unit) : index >= tiles) return false;
    tile = place_in_cluster(args, tile_at(unit.tile, args.tiles_m, args.tiles_n, args.group_size_m), 0,
                            args.m, 0);
    tile.k = unit.k;
    tile.last = unit.last;
    return true;
  }
};

class GroupedTiles {
 public:
  TS_INLINE bool locate(const Arguments& args, int index, Tile& tile) {
    GroupTile found;
    if (!walk_.locate(args, block_m(args) * (kMulticast ? args.cluster_m : 1), index, found)) return false;
    tile = place_in_cluster(args, found.index, found.m_begin, found.m_end, found.group);
    return true;
  }

 private:
  GroupWalk<ptx::Lanes> walk_;
};

using Tiles = Conditional<Gemm::kGrouped, GroupedTiles, DenseTiles>;

}  // namespace tilesweep::hopper
