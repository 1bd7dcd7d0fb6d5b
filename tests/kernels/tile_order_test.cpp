#include "kernels/scheduler/tile_order.h"

#include <random>
#include <set>

#include "helpers/testing.h"

namespace tilesweep {

TEST_CASE("the tile order visits every tile once, band by band") {
  std::mt19937 random(1);
  std::uniform_int_distribution<int> size(1, 24);
  for (int trial = 0; trial < 300; ++trial) {
    const int tiles_m = size(random);
    const int tiles_n = size(random);
    const int group_size_m = size(random);
    std::set<std::pair<int, int>> seen;
    for (int index = 0; index < tiles_m * tiles_n; ++index) {
      const auto [m, n] = tile_at(index, tiles_m, tiles_n, group_size_m);
      const bool in_band = m / group_size_m == index / (group_size_m * tiles_n);
      if (in_band && m >= 0 && m < tiles_m && n >= 0 && n < tiles_n) seen.emplace(m, n);
    }
    CAPTURE(tiles_m, tiles_n, group_size_m);
    REQUIRE(std::ssize(seen) == tiles_m * tiles_n);
  }
}

TEST_CASE("within a band, tiles that share W follow each other") {
  CHECK(tile_at(3, 10, 7, 4).m == 3);
  CHECK(tile_at(3, 10, 7, 4).n == 0);
  CHECK(tile_at(4, 10, 7, 4).n == 1);
}

}  // namespace tilesweep
