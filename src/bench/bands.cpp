#include "bench/bands.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

namespace tilesweep {
namespace {

struct Band {
  const char* name;
  std::int64_t lowest_m;
  std::int64_t highest_m;
  std::int64_t highest_n;
};

constexpr std::array<Band, 4> kBands{{{"decode", 1, 128, kMaxExtent},
                                      {"decode, narrow", 1, 128, 2112},
                                      {"mid", 129, 1024, kMaxExtent},
                                      {"large", 1025, kMaxExtent, kMaxExtent}}};

}  // namespace

std::vector<BandSummary> summarize_bands(std::span<const BenchRow> rows) {
  std::set<std::string> families;
  for (const BenchRow& row : rows) families.insert(row.problem.family);
  std::vector<BandSummary> summaries;
  for (const std::string& family : families) {
    for (const Band& band : kBands) {
      BandSummary summary{family, band.name, 0, 0, std::numeric_limits<double>::infinity()};
      double log_sum = 0;
      for (const BenchRow& row : rows) {
        const Problem& problem = row.problem;
        const std::optional<double> speedup = row.speedup();
        if (!speedup || problem.family != family) continue;
        if (problem.m < band.lowest_m || problem.m > band.highest_m || problem.n > band.highest_n) continue;
        ++summary.problems;
        log_sum += std::log(*speedup);
        summary.worst = std::min(summary.worst, *speedup);
      }
      if (summary.problems == 0) continue;
      summary.mean = std::exp(log_sum / summary.problems);
      summaries.push_back(summary);
    }
  }
  return summaries;
}

}  // namespace tilesweep
