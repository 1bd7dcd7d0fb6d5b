#pragma once

#include <span>
#include <string>
#include <vector>

#include "bench/bench.h"

namespace tilesweep {

// The speed-ups over the vendor's library in one family and range of shapes.
struct BandSummary {
  std::string family;
  std::string band;  // "decode", "decode, narrow", "mid" or "large"
  int problems = 0;
  double mean = 0;  // Geometric.
  double worst = 0;
};

// Only the bands that have a speed-up.
std::vector<BandSummary> summarize_bands(std::span<const BenchRow> rows);

}  // namespace tilesweep
