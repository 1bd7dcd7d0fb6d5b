#pragma once

#include <span>
#include <string>
#include <vector>

#include "bench/bench.h"

namespace tilesweep {

// Ratios of another side's time to ours.
struct Speedups {
  int problems = 0;
  double mean = 0;  // Geometric.
  double worst = 0;
  double best = 0;
};

// Over the vendor's library, in one family and range of shapes.
struct BandSummary {
  std::string family;
  std::string band;  // "decode", "decode, narrow", "mid" or "large"
  Speedups speedups;
  double bundled_share = 1;  // Of its problems, those that our own kernels served.
};

// Only the bands that have a speed-up.
std::vector<BandSummary> summarize_bands(std::span<const BenchRow> rows);
// Over the other tables with this index.
Speedups summarize_against(std::span<const BenchRow> rows, std::size_t tables);

}  // namespace tilesweep
