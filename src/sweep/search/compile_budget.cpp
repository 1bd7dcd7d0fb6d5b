#include "sweep/search/compile_budget.h"

#include <algorithm>
#include <cmath>

namespace tilesweep {

CompileBudget::CompileBudget(double seconds_each)
    : cost_(std::clamp(seconds_each / kUsualSeconds, 0.25, 16.0)) {}

// Each budget follows the square root of the cost, so that a slow compiler costs some time and some quality.
// At 10 s a compile, a search still pursues a gain of 1.4%.
double CompileBudget::least_gain() const { return 4e-3 * std::sqrt(cost_); }

std::size_t CompileBudget::programs_per_round(std::size_t cores, std::size_t open, std::size_t total) const {
  constexpr double kFewest = 3;
  constexpr double kPerCore = 6;
  constexpr std::size_t kMost = 16;
  const auto scaled = [this](double usual) {
    return static_cast<std::size_t>(std::max(1.0, std::round(usual / std::sqrt(cost_))));
  };
  // Cores that would idle widen the search at no cost. So does a short run, whose problems have few programs
  // to share.
  const std::size_t idle = cores / std::max<std::size_t>(1, open);
  const std::size_t unshared = scaled(kPerCore) * cores / std::max<std::size_t>(1, total);
  return std::min(std::max({idle, unshared, scaled(kFewest)}), kMost);
}

double CompileBudget::round_lag() const { return 14 * std::sqrt(cost_); }

}  // namespace tilesweep
