// Which part of D, and of K, a CTA works on.
#pragma once

#include "kernels/portable/config.cuh"
#include "kernels/scheduler/group_walk.h"
#include "kernels/scheduler/tile_loop.h"

#if TS_LAUNCH_CONTROL
#include "kernels/scheduler/launch_control.cuh"
#endif

namespace tilesweep::portable {

struct Tile {
  int m;     // The first row of A and D.
  int n;     // The first column of the accumulators.
  int rows;  // From `m` to the end of the matrix or group: at least 1.
  int group;
};

// The row of A, and of its scales, for a row of D.
TS_INLINE int row_of_a(const Arguments& args, int m) { return Gemm::kGathered ? args.a_rows[m] : m; }

// The row of a group's W for a column of the accumulators, where each gate is followed by its up. A column
// past the end stands for the last.
TS_INLINE int row_of_w(const Arguments& args, int column) {
  column = min(column, args.n - 1);
  return Gemm::kGated ? column / 2 + column % 2 * (args.n / 2) : column;
}

class Tiles {
 public:
  TS_INLINE bool locate(const Arguments& args, int index, Tile& tile) {
    GroupTile found{{}, 0, args.m, 0};
    if constexpr (Gemm::kGrouped) {
      if (!groups_.locate(args, kBlockM, index, found)) return false;
    } else {
      if (index >= args.tiles_m * args.tiles_n) return false;
      found.index = tile_at(index, args.tiles_m, args.tiles_n, args.group_size_m);
    }
    const int m = found.m_begin + found.index.m * kBlockM;
    tile = {m, found.index.n * kBlockN, found.m_end - m, found.group};
    return true;
  }

 private:
  GroupWalk<Lanes> groups_;
};

// This CTA's K tiles, of which there is at least one.
struct KRange {
  explicit TS_INLINE KRange(const Arguments& args)
      : first(split_index() * args.k_tiles_per_split + min(split_index(), kClustered ? args.long_splits : 0)),
        count(args.k_tiles_per_split + (kClustered && split_index() < args.long_splits ? 1 : 0)) {}

  int first;
  int count;
};

#if TS_LAUNCH_CONTROL
static_assert(!Gemm::kGrouped,
              "cancelled clusters come in any order, but GroupWalk needs rising tile numbers");
using Scheduler = LaunchControlScheduler<kLayout.shared_bytes, kClustered>;
#else
// A grid-stride loop over the tiles.
struct Scheduler {
  static TS_INLINE void init_barriers(const Arguments&) {}
  static TS_INLINE void fetch_tiles(const Arguments&) {}
  TS_INLINE int next(const Arguments& args, int index) { return index + args.clusters; }
};
#endif

}  // namespace tilesweep::portable
