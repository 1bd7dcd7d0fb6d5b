// From the number of a cluster's tile to this CTA's part of the output, and of K.
#pragma once

#include "kernels/hopper/config.cuh"
#include "kernels/scheduler/tile_order.h"

namespace tilesweep::hopper {

// A CTA at the edge of a cluster may get a tile that lies outside D. It works as usual, for its peers' sake.
struct Tile {
  int m;      // The first row of A and D.
  int n;      // The first column of D.
  int m_end;  // The end of the matrix or group.
  int group;
};

// A cluster has cluster_m x cluster_n x splits CTAs, and the grid is a row of clusters. The first two are
// powers of two.
TS_DEVICE int in_clusters(const Arguments& args, int ctas) {
  return kMulticast ? ctas >> (__ffs(args.cluster_m) - 1) : ctas;
}
TS_DEVICE int cluster_index(const Arguments& args) { return in_clusters(args, blockIdx.x); }
TS_DEVICE int cluster_count(const Arguments& args) { return in_clusters(args, gridDim.x); }
TS_DEVICE int m_in_cluster(const Arguments& args) {
  return kMulticast ? blockIdx.x & (args.cluster_m - 1) : 0;
}
TS_DEVICE int n_in_cluster() { return kMulticast ? blockIdx.y : 0; }
TS_DEVICE int split_index() { return kSplitK ? blockIdx.z : 0; }
TS_DEVICE int ctas_per_split(const Arguments& args) {
  return kMulticast ? args.cluster_m * args.cluster_n : 1;
}

TS_DEVICE Tile place_in_cluster(const Arguments& args, TileIndex index, int m_begin, int m_end, int group) {
  if constexpr (kMulticast) {
    index = {index.m * args.cluster_m + m_in_cluster(args), index.n * args.cluster_n + n_in_cluster()};
  }
  return {m_begin + index.m * block_m(args), index.n * block_n(args), m_end, group};
}

struct KRange {
  int first;  // In K tiles.
  int count;
};

TS_DEVICE KRange k_range(const Arguments& args) {
  if constexpr (!kSplitK) return {0, args.k_tiles_per_split};
  const int split = split_index();
  return {split * args.k_tiles_per_split + min(split, args.long_splits),
          args.k_tiles_per_split + (split < args.long_splits ? 1 : 0)};
}

struct DenseTiles {
  TS_DEVICE bool locate(const Arguments& args, int index, Tile& tile) const {
    if (index >= args.tiles_m * args.tiles_n) return false;
    tile =
        place_in_cluster(args, tile_at(index, args.tiles_m, args.tiles_n, args.group_size_m), 0, args.m, 0);
    return true;
  }
};

// Reads the groups' row counts on the device, 32 groups at a time with one in each lane. A whole warp calls
// `locate`, with indices that never fall.
class GroupedTiles {
 public:
  TS_DEVICE bool locate(const Arguments& args, int index, Tile& tile) {
    while (index >= from_lane(tiles_end_, 31)) {
      if (next_group_ >= args.groups) return false;
      read_next_groups(args);
    }
    const int lane = __popc(__ballot_sync(ptx::kWholeWarp, tiles_end_ <= index));
    const int m_begin = from_lane(m_begin_, lane);
    const int m_end = from_lane(m_end_, lane);
    const int tiles_m = tile_rows_in(args, m_end - m_begin);
    const int in_group = index - (from_lane(tiles_end_, lane) - tiles_m * args.tiles_n);
    tile = place_in_cluster(args, tile_at(in_group, tiles_m, args.tiles_n, args.group_size_m), m_begin, m_end,
                            next_group_ - 32 + lane);
    return true;
  }

 private:
  static TS_DEVICE int from_lane(int value, int lane) { return __shfl_sync(ptx::kWholeWarp, value, lane); }

  static TS_DEVICE int tile_rows_in(const Arguments& args, int rows) {
    const u32 height = block_m(args) * (kMulticast ? args.cluster_m : 1);
    return (rows + height - 1) / height;
  }

  // Clamped, so that bad offsets cannot lead outside the operands.
  static TS_DEVICE int end_of(const Arguments& args, int group) {
    return group < 0 ? 0 : min(max(args.offsets[min(group, args.groups - 1)], 0), args.m);
  }

  TS_DEVICE void read_next_groups(const Arguments& args) {
    const int group = next_group_ + ptx::lane();
    m_begin_ = end_of(args, group - 1);
    m_end_ = max(end_of(args, group), m_begin_);
    int tiles = tile_rows_in(args, m_end_ - m_begin_) * args.tiles_n;
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
      const int earlier = __shfl_up_sync(ptx::kWholeWarp, tiles, distance);
      if (ptx::lane() >= distance) tiles += earlier;
    }
    tiles_end_ = from_lane(tiles_end_, 31) + tiles;
    next_group_ += 32;
  }

  int next_group_ = 0;
  int m_begin_ = 0;
  int m_end_ = 0;
  int tiles_end_ = 0;  // The tiles of all groups up to this lane's.
};

#if TS_GROUPED
using Tiles = GroupedTiles;
#else
using Tiles = DenseTiles;
#endif

}  // namespace tilesweep::hopper
