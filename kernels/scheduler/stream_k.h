// Stream-K: the tiles of a last, partial wave are split along K among the clusters, so that none idles. This
// file compiles as host code and as device code.
//
// Clusters form chains. A chain of `length` clusters takes `length + extra` tiles, and each cluster takes an
// equal span of their K tiles. Where a span ends inside a tile, the cluster computes that tile's first K
// tiles before its other work, and hands the accumulators to the next cluster, which continues from them
// after its other work. So K is accumulated in the same order as in a whole tile, with the same bits, and a
// cluster waits only for one that was launched before it.
//
// All chains work on neighbouring tiles at the same time, so they share operands in L2.
#pragma once

#include "kernels/common/basics.h"

namespace tilesweep {

struct KRange {
  int first;  // In K tiles.
  int count;
};

// One tile, or a part of its K.
struct WorkUnit {
  int tile;
  KRange k;
  bool last;  // The cluster has nothing after it.
};

struct StreamK {
  int tiles;
  int k_tiles;
  int clusters;
  int whole_tiles;  // These come first, in full waves. If they are all the tiles, nothing is shared.
  int chains;
  int length;
  int extra;
  int granule;  // A tile is cut only at multiples of this many K tiles.

  // A cluster's units have the indices `cluster`, `cluster + clusters` and so on. False past the last one.
  TS_INLINE constexpr bool locate(int cluster, int index, WorkUnit& unit) const {
    unit = {index, {0, k_tiles}, whole_tiles == tiles && index + clusters >= tiles};
    if (index < whole_tiles) return true;
    if (whole_tiles == tiles) return false;
    const int step = (index - whole_tiles) / clusters;
    const int unchained = clusters - chains * length;
    unit.last = true;
    if (cluster < unchained) return step == 0;

    const int link = (cluster - unchained) / chains;
    const int first_tile = whole_tiles + cluster - link * chains;
    const int granules = (k_tiles + granule - 1) / granule;
    const int begin = link * (length + extra) * granules / length;
    const int end = (link + 1) * (length + extra) * granules / length;
    int position = (end - 1) / granules;
    if (first_tile + position * chains >= tiles) --position;  // Some chains lack their last tile.
    position -= step;

    const int from = begin - position * granules;
    const int to = (end - position * granules) * granule;
    unit.tile = first_tile + position * chains;
    unit.k.first = from > 0 ? from * granule : 0;
    unit.k.count = (to < k_tiles ? to : k_tiles) - unit.k.first;
    unit.last = from >= 0;
    return from < granules;
  }
};

}  // namespace tilesweep
