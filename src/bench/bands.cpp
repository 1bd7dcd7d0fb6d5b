#include "bench/bands.h"

#include <algorithm>
#include <cmath>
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

Speedups summarize_ratios(const std::vector<double>& ratios) {
  if (ratios.empty()) return {};
  double log_sum = 0;
  for (const double ratio : ratios) log_sum += std::log(ratio);
  const auto count = static_cast<int>(ratios.size());
  return {count, std::exp(log_sum / count), std::ranges::min(ratios), std::ranges::max(ratios)};
}

}  // namespace

std::vector<BandSummary> summarize_bands(std::span<const BenchRow> rows) {
  std::set<std::string> families;
  for (const BenchRow& row : rows) families.insert(row.problem.family);
  std::vector<BandSummary> summaries;
  for (const std::string& family : families) {
    for (const Band& band : kBands) {
      std::vector<double> ratios;
      double bundled = 0;
      for (const BenchRow& row : rows) {
        const Problem& problem = row.problem;
        const bool in_band = problem.m >= band.lowest_m && problem.m <= band.highest_m &&
                             table_shape(problem.key).n <= band.highest_n;
        if (const auto speedup = row.speedup(); speedup && in_band && problem.family == family) {
          ratios.push_back(*speedup);
          bundled += row.from_vendor ? 0 : 1;
        }
      }
      if (!ratios.empty())
        summaries.push_back({family, band.name, summarize_ratios(ratios), bundled / std::ssize(ratios)});
    }
  }
  return summaries;
}

Speedups summarize_against(std::span<const BenchRow> rows, std::size_t tables) {
  std::vector<double> ratios;
  for (const BenchRow& row : rows) {
    if (row.failure.empty()) ratios.push_back(row.others.at(tables).us / row.ours.us);
  }
  return summarize_ratios(ratios);
}

}  // namespace tilesweep
