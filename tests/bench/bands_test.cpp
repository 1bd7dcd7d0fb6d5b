#include "bench/bands.h"

#include "helpers/problems.h"
#include "helpers/testing.h"

namespace tilesweep {

TEST_CASE("a band's mean is geometric, and leaves out rows with no vendor time") {
  const auto row = [](std::int64_t m, std::int64_t n, std::optional<Timing> vendor) {
    return BenchRow{.problem = Product{.m = m, .n = n, .k = 64}, .ours = {.us = 10}, .vendor = vendor};
  };
  const std::vector<BenchRow> rows{row(1, 128, Timing{.us = 40}), row(128, 4096, Timing{.us = 10}),
                                   row(16, 128, {}), row(4096, 128, Timing{.us = 9})};
  const std::vector<BandSummary> bands = summarize_bands(rows);
  REQUIRE(bands.size() == 3);
  CHECK(bands[0].band == "decode");
  CHECK(bands[0].speedups.problems == 2);
  CHECK(bands[0].speedups.mean == Approx(2));
  CHECK(bands[0].speedups.worst == Approx(1));
  CHECK(bands[1].band == "decode, narrow");
  CHECK(bands[1].speedups.mean == Approx(4));
  CHECK(bands[2].band == "large");
  CHECK(bands[2].speedups.mean == Approx(0.9));
}

}  // namespace tilesweep
