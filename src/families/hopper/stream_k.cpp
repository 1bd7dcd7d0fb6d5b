#include "families/hopper/stream_k.h"

#include "support/arithmetic.h"

namespace tilesweep::hopper {

StreamK whole_tiles(int tiles, int k_tiles, int clusters) {
  return {.tiles = tiles, .k_tiles = k_tiles, .clusters = clusters, .whole_tiles = tiles};
}

StreamK share_last_wave(int tiles, int k_tiles, int clusters, int slices, int granule) {
  constexpr int kLongestChain = 16;
  constexpr int kMostKTiles = 1 << 20;  // Positions along a chain are 32-bit.
  // Storing a tile's accumulators and loading them again takes as long as this many slices, at any tile size.
  constexpr double kHandoverSlices = 6;
  // Each cluster of a chain works at a different K, so a longer chain shares less in L2. This is the cost of
  // each one, as a fraction of a tile's time.
  constexpr double kLinkCost = 0.005;
  // Idle SMs draw little power, which lets the others clock higher, so a last wave that is nearly full loses
  // little.
  constexpr double kLongestLastWave = 0.9;

  StreamK best = whole_tiles(tiles, k_tiles, clusters);
  const int left_over = tiles % clusters;
  if (tiles < clusters || left_over == 0 || k_tiles > kMostKTiles) return best;
  double least = kLongestLastWave - kHandoverSlices / (k_tiles * slices);
  for (int length = 2; length <= kLongestChain && length <= clusters; ++length) {
    const int chains = clusters / length;
    const int extra = ceil_div(left_over, chains);
    const double last_wave = 1.0 * extra / length + kLinkCost * length;
    if (last_wave >= least) continue;
    least = last_wave;
    best = {tiles, k_tiles, clusters, tiles - left_over - clusters, chains, length, extra, granule};
  }
  return best;
}

}  // namespace tilesweep::hopper
