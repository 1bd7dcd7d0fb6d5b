#include "export/points.h"

#include <algorithm>
#include <ranges>
#include <tuple>

namespace tilesweep {
namespace {

// A screened time was not taken in turn with the winner's, and may have had a cooler device.
constexpr double kScreenedPenalty = 1.05;
// A config that was not measured at a point is taken to be a middling one there: this much slower than the
// best that may be chosen.
constexpr double kUnmeasuredLoss = 1.5;

}  // namespace

ConfigId ConfigPool::id(const std::string& text) {
  const auto [entry, fresh] = ids_.try_emplace(text, static_cast<ConfigId>(texts_.size()));
  if (fresh) texts_.push_back(text);
  return entry->second;
}

MeasuredPoint measured_point(const ProblemResults& results, ConfigPool& pool) {
  MeasuredPoint point{results.problem};
  for (const StoredBucket& bucket : results.buckets) point.buckets.push_back({bucket.low, bucket.high});
  const std::vector<Measurement>& all = results.measurements;
  const auto winner = std::ranges::find_if(all, [&](const Measurement& measurement) {
    return results.verdict && results.verdict->winner == measurement.config && measurement.time_us > 0;
  });
  if (winner != all.end()) {
    point.winner = pool.id(winner->config);
    point.effort = results.verdict->effort;
  }

  for (const Measurement& measurement : all) {
    const ConfigId config = pool.id(measurement.config);
    if (is_fault(measurement)) {
      point.faulty.push_back(config);
      if (measurement.status == Status::crash) point.crashed.push_back(config);
    } else if (measurement.status != Status::ok) {
      point.not_run.push_back(config);
    } else if (point.winner) {
      // A config that is quicker than the winner was so only within the noise.
      const double ratio = std::max(1.0, measurement.time_us / winner->time_us);
      const bool comparable = measurement.method == winner->method || config == point.winner;
      point.losses.push_back({config, comparable ? ratio : ratio * kScreenedPenalty});
    }
  }
  return point;
}

std::set<ConfigId> slower_than(ConfigId baseline, std::span<const MeasuredPoint* const> points) {
  constexpr double kMostLoss = 1.02;
  // cuBLASLt's default can take half as long again from one M to the next.
  constexpr double kMostLossForLargeGain = 1.03;
  constexpr double kLargeGain = 0.9;
  std::unordered_map<ConfigId, std::vector<double>> ratios;
  for (const MeasuredPoint* point : points) {
    const auto own = std::ranges::find(point->losses, baseline, &MeasuredPoint::Loss::config);
    if (own == point->losses.end()) continue;
    for (const auto [config, ratio] : point->losses) ratios[config].push_back(ratio / own->ratio);
  }
  std::set<ConfigId> slower;
  for (const auto& [config, at_points] : ratios) {
    const auto [least, most] = std::ranges::minmax(at_points);
    if (most > (least < kLargeGain ? kMostLossForLargeGain : kMostLoss)) slower.insert(config);
  }
  return slower;
}

std::optional<LeastLoss> least_loss(std::span<const MeasuredPoint* const> points,
                                    const std::set<ConfigId>& banned, const ConfigPool& pool) {
  std::set<ConfigId> excluded = banned;
  for (const MeasuredPoint* point : points) {
    excluded.insert(point->faulty.begin(), point->faulty.end());
    excluded.insert(point->not_run.begin(), point->not_run.end());
  }
  struct Score {
    double gain = 0;  // Over a config that was measured nowhere.
    std::ptrdiff_t last_win = 0;
  };
  std::unordered_map<ConfigId, Score> tallies;
  std::ptrdiff_t decided = 0;
  double loss_if_unmeasured = 0;
  for (const MeasuredPoint* point : points) {
    if (!point->winner) continue;
    ++decided;
    auto eligible =
        point->losses | std::views::filter([&](const auto& loss) { return !excluded.contains(loss.config); });
    const double unmeasured =
        kUnmeasuredLoss *
        (eligible.empty() ? 1 : std::ranges::min(eligible, {}, &MeasuredPoint::Loss::ratio).ratio);
    loss_if_unmeasured += unmeasured;
    for (const auto [config, ratio] : eligible) {
      Score& tally = tallies[config];
      tally.gain += unmeasured - ratio;
      if (config == point->winner) tally.last_win = decided;
    }
  }
  if (tallies.empty()) return std::nullopt;

  const auto mean_loss = [&](const Score& tally) {
    return (loss_if_unmeasured - tally.gain) / static_cast<double>(decided);
  };
  // The text comes last so that the choice does not depend on the order of the database's rows.
  const auto best = std::ranges::min_element(tallies, {}, [&](const auto& entry) {
    return std::tuple(mean_loss(entry.second), -entry.second.last_win,
                      std::string_view(pool.text(entry.first)));
  });
  return LeastLoss{best->first, mean_loss(best->second)};
}

}  // namespace tilesweep
