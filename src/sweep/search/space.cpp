#include "sweep/search/space.h"

#include <algorithm>
#include <random>

namespace tilesweep {
namespace {

constexpr std::size_t kMostSearched = 2048;

}  // namespace

std::vector<Config> ranked_configs(const Family& family, const Call& call, const DeviceInfo& device,
                                   bool whole) {
  std::vector<std::pair<double, Config>> ranked;
  for (Config& config : family.candidates(call, device)) {
    const double us = config.space->estimate_us(config.values, call, device);
    ranked.emplace_back(us, std::move(config));
  }
  // Ties in the order of enumeration would all share their first parameters.
  std::ranges::shuffle(ranked, std::mt19937());  // NOLINT(cert-msc32-c,cert-msc51-cpp): runs must repeat.
  std::ranges::stable_sort(ranked, {}, [](const auto& entry) { return entry.first; });
  if (!whole && !ranked.empty() && ranked.front().first > 0)
    ranked.resize(std::min(ranked.size(), kMostSearched));
  std::vector<Config> configs;
  configs.reserve(ranked.size());
  for (auto& entry : ranked) configs.push_back(std::move(entry.second));
  return configs;
}

int kernel_index(const Family& family, const Config& config) {
  const auto kernel = std::ranges::find(family.spaces, config.space, [](const auto& k) { return k.get(); });
  return static_cast<int>(kernel - family.spaces.begin());
}

Candidate describe_candidate(const Family& family, const Config& config, const Call& call,
                             const DeviceInfo& device) {
  Candidate candidate{.kernel = kernel_index(family, config),
                      .estimate_us = config.space->estimate_us(config.values, call, device)};
  const std::vector<Parameter>& parameters = config.space->parameters();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const std::vector<int>& allowed = parameters[i].values;
    candidate.levels.push_back(
        static_cast<int>(std::ranges::find(allowed, config.values[i]) - allowed.begin()));
  }
  return candidate;
}

}  // namespace tilesweep
