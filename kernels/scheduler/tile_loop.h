// The loop over a cluster's tiles, and the interface of the schedulers that drive it.
//
// A cluster starts with the tile of its own number. A scheduler says which comes next, with these members:
//
//   static void init_barriers(args)   One thread calls it, before the CTA's first barrier.
//   static void fetch_tiles(args)     Starts or runs the requests for tiles, if the scheduler makes any.
//   int next(args, index)             The tile after `index`, or any number past the last one.
#pragma once

#include "kernels/common/basics.h"

namespace tilesweep {

// Every warp that takes part walks the same sequence of tiles. `work` returns whether to go on.
template <typename Scheduler, typename Tiles, typename Tile, typename Arguments, typename Work>
TS_INLINE void run_tile_loop(const Arguments& args, int first, Work&& work) {
  Scheduler scheduler;
  Tiles tiles;
  Tile tile;
#pragma unroll 1
  for (int index = first; tiles.locate(args, index, tile); index = scheduler.next(args, index)) {
    if (!work(tile)) break;
  }
}

}  // namespace tilesweep
