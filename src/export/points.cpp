#include "export/points.h"

#include <algorithm>
#include <tuple>

namespace tilesweep {
namespace {

// A screened time was not taken in turn with the winner's, and may have had a cooler device.
constexpr double kScreenedDoubt = 1.05;
// A config that was not measured at a point is taken to be a middling one there.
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
  if (winner != all.end()) point.winner = pool.id(winner->config);

  for (const Measurement& measurement : all) {
    const ConfigId config = pool.id(measurement.config);
    if (measurement.status == Status::wrong || measurement.status == Status::crash) {
      point.faulty.push_back(config);
    } else if (measurement.status != Status::ok) {
      point.unfit.push_back(config);
    } else if (point.winner) {
      // A rival that is quicker than the winner was so only within the noise.
      const double ratio = std::max(1.0, measurement.time_us / winner->time_us);
      const bool comparable = measurement.method == winner->method || config == point.winner;
      point.losses.push_back({config, comparable ? ratio : ratio * kScreenedDoubt});
    }
  }
  return point;
}

std::set<ConfigId> slower_than(ConfigId baseline, std::span<const MeasuredPoint* const> points) {
  constexpr double kMostLoss = 1.02;
  std::set<ConfigId> slower;
  for (const MeasuredPoint* point : points) {
    const auto own = std::ranges::find(point->losses, baseline, &MeasuredPoint::Loss::config);
    if (own == point->losses.end()) continue;
    for (const auto [config, ratio] : point->losses) {
      if (ratio > kMostLoss * own->ratio) slower.insert(config);
    }
  }
  return slower;
}

std::optional<LeastLoss> least_loss(std::span<const MeasuredPoint* const> points,
                                    const std::set<ConfigId>& barred, const ConfigPool& pool) {
  struct Score {
    double loss = 0;
    std::ptrdiff_t measured = 0;
    std::ptrdiff_t last_win = 0;
  };
  std::unordered_map<ConfigId, Score> tallies;
  std::ptrdiff_t decided = 0;
  for (const MeasuredPoint* point : points) {
    if (!point->winner) continue;
    ++decided;
    for (const auto [config, ratio] : point->losses) {
      Score& tally = tallies[config];
      tally.loss += ratio;
      ++tally.measured;
      if (config == point->winner) tally.last_win = decided;
    }
  }
  for (const MeasuredPoint* point : points) {
    for (const ConfigId config : point->faulty) tallies.erase(config);
    for (const ConfigId config : point->unfit) tallies.erase(config);
  }
  std::erase_if(tallies, [&](const auto& entry) { return barred.contains(entry.first); });
  if (tallies.empty()) return std::nullopt;

  const auto mean_loss = [&](const Score& tally) {
    return (tally.loss + static_cast<double>(decided - tally.measured) * kUnmeasuredLoss) /
           static_cast<double>(decided);
  };
  // The text comes last so that the choice does not depend on the order of the database's rows.
  const auto best = std::ranges::min_element(tallies, {}, [&](const auto& entry) {
    return std::tuple(mean_loss(entry.second), -entry.second.last_win,
                      std::string_view(pool.text(entry.first)));
  });
  return LeastLoss{best->first, mean_loss(best->second)};
}

}  // namespace tilesweep
