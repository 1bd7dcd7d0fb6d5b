#include "kernels/pipeline/tail.h"

#include "helpers/testing.h"

namespace tilesweep {

TEMPLATE_TEST_CASE("the hot loop and the tail take every K tile once", "", TailHandler<1>, TailHandler<2>,
                   TailHandler<5>) {
  for (int k_tiles = 1; k_tiles <= 40; ++k_tiles) {
    const int taken = TestType::dispatch(TestType::of(k_tiles), [k_tiles](auto tail) {
      using Constants = decltype(tail);
      static_assert(Constants::kNumber >= 1 && Constants::kNumber <= TestType::kDepth);
      int left = k_tiles;
      if constexpr (Constants::kHasHotLoop) {
        do {
          left -= TestType::kDepth;
        } while (left > TestType::kDepth);
      }
      return k_tiles - left + Constants::kNumber;
    });
    CHECK(taken == k_tiles);
  }
}

TEST_CASE("a tail number that the pipeline cannot have throws on the host") {
  for (const int number : {-1, 0, 4}) {
    CHECK_THROWS_AS(TailHandler<3>::dispatch({true, number}, [](auto) {}), std::invalid_argument);
  }
}

}  // namespace tilesweep
