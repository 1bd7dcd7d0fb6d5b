// The order in which output tiles are computed. This file compiles as host code and as device code.
#pragma once

#include "kernels/common/basics.h"

namespace tilesweep {

struct TileIndex {
  int m;
  int n;
};

// Walks bands of `group_size_m` tile rows column by column, so that tiles in flight together share operands
// in L2.
TS_INLINE constexpr TileIndex tile_at(int index, int tiles_m, int tiles_n, int group_size_m) {
  if (tiles_m == 1) return {0, index};  // Saves two divisions before a decode step's first load.
  const auto position = static_cast<unsigned>(index);
  const auto band_height = static_cast<unsigned>(group_size_m < tiles_m ? group_size_m : tiles_m);
  const unsigned first_m = position / (band_height * tiles_n) * band_height;
  const unsigned in_band = position - first_m * tiles_n;
  const unsigned height = tiles_m - first_m < band_height ? tiles_m - first_m : band_height;
  return {static_cast<int>(first_m + in_band % height), static_cast<int>(in_band / height)};
}

}  // namespace tilesweep
