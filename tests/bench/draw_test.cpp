#include <algorithm>

#include "bench/bench.h"
#include "helpers/problems.h"
#include "helpers/testing.h"

namespace tilesweep {

TEST_CASE("drawn M are seeded, log-uniform from 1 to 16,384, and differ between layers") {
  const Product layer{.n = 4096, .k = 4096};
  CHECK(draw_sizes(layer, 14, 1) == draw_sizes(layer, 14, 1));
  CHECK(draw_sizes(layer, 14, 1) != draw_sizes(layer, 14, 2));
  CHECK(draw_sizes(layer, 14, 1) != draw_sizes(Product{.n = 4096, .k = 1024}, 14, 1));
  for (std::uint32_t seed = 0; seed < 50; ++seed) {
    const std::vector<std::int64_t> sizes = draw_sizes(layer, 14, seed);
    REQUIRE(sizes.front() >= 1);
    REQUIRE(sizes.back() <= 16384);
    REQUIRE(std::ranges::adjacent_find(sizes, std::greater_equal()) == sizes.end());
    // Four of the fourteen doublings lie above 1,024.
    REQUIRE(std::ranges::count_if(sizes, [](std::int64_t m) { return m >= 1024; }) == 4);
  }
}

}  // namespace tilesweep
