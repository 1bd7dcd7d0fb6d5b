#include "sweep/bucket_comparison.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>

namespace tilesweep {
namespace {

constexpr std::size_t kTopLeaders = 2;
constexpr std::size_t kPredictedLeaders = 2;
constexpr std::size_t kPredictedFrom = 40;
// A config that is predicted to be this much slower than the winner over the bucket is not measured.
constexpr double kMostPredictedLoss = 1.06;

void add_once(std::vector<Config>& configs, const Config& config) {
  if (std::ranges::count(configs, config) == 0) configs.push_back(config);
}

// A config's mean time over a bucket: its time in one search, and the cost model's trend from there.
double predicted_us(const Config& config, const SearchHistory& measured, const LayerBucket& bucket) {
  const Subject& subject = measured.subject();
  const LayerModel model(*subject.family, subject.problem, subject.provenance.device);
  const double us = measured.time_of(config).value_or(kForever);
  const double estimate = model.estimate_us(config, subject.problem.m);
  if (estimate == 0) return subject.problem.m == bucket.top ? us : 0;
  std::vector<std::int64_t> points = inner_points(bucket);
  points.push_back(bucket.top);
  double log_sum = 0;
  for (const std::int64_t m : points) log_sum += std::log(model.estimate_us(config, m) / estimate);
  return us * std::exp(log_sum / static_cast<double>(points.size()));
}

}  // namespace

std::vector<Config> bucket_candidates(const LayerBucket& bucket, const SearchHistory& top,
                                      std::span<const SearchHistory* const> neighbours) {
  const std::optional<Config> winner = top.winner();
  if (!winner) return {};
  std::vector<Config> configs{*winner};
  for (const Config& config : top.leaders(kTopLeaders)) add_once(configs, config);
  // The vendor's default is compared everywhere, so that the table never loses to it.
  if (const auto vendor = top.vendor_default(); vendor && top.time_of(*vendor)) add_once(configs, *vendor);
  // The bucket with no end costs most to measure, and the one in which M matters least.
  if (bucket.range.high == kUnbounded) return configs;

  // A smaller tile that loses a little at the top often wins below it.
  const double limit_us = kMostPredictedLoss * predicted_us(*winner, top, bucket);
  std::multimap<double, Config> predicted;
  for (const Config& config : top.leaders(kPredictedFrom)) {
    if (config.space->origin() != Origin::vendor)
      predicted.emplace(predicted_us(config, top, bucket), config);
  }
  for (std::size_t count = 0; const auto& [us, config] : predicted) {
    if (count++ < kPredictedLeaders && us < limit_us) add_once(configs, config);
  }
  for (const SearchHistory* neighbour : neighbours) {
    const std::optional<Config> best = neighbour->winner();
    if (!best) continue;
    if (predicted_us(*best, top.time_of(*best) ? top : *neighbour, bucket) < limit_us)
      add_once(configs, *best);
  }
  return configs;
}

void compare_at(SearchHistory& point, std::span<const Config> candidates, Checked level, Measurer& measurer,
                const Notify& notify) {
  const std::optional<Config> incumbent = point.winner();
  const auto settled = [&](const Config& config) {
    const Measurement* const known = point.find(config);
    return known != nullptr && (known->status != Status::ok || known->method == Method::in_turn);
  };
  const auto time_of = [&](const Config& config) { return point.time_of(config).value_or(kForever); };
  const Config& first = candidates.front();
  const Effort effort = incumbent ? point.verdict()->effort : Effort::compared;
  const bool searched = effort != Effort::compared;
  FinalRound finals(point, measurer, incumbent, notify, FinalRound::Length::brief);
  const bool timed = incumbent && std::ranges::all_of(candidates, settled);
  if (incumbent) finals.add(*incumbent, Checked::exact_data);
  if (!timed) {
    double best_us = kForever;
    for (const Config& config : candidates) {
      if (point.find(config) == nullptr)
        point.record(config, measurer.screen(point.subject(), config, best_us == kForever ? 0 : best_us));
      best_us = std::min(best_us, time_of(config));
    }
    for (const Config& config : candidates) {
      if (searched || point.on_cpu() || time_of(config) <= kMostPredictedLoss * time_of(first))
        finals.add(config, Checked::exact_data);
    }
    finals.time_in_turn(searched && !point.verdict()->vendor.empty());
  }
  for (const Config& config : candidates) {
    if (searched || time_of(config) <= time_of(first)) finals.add(config, level);
  }
  if (!timed || !point.winner()) finals.conclude(effort);
}

std::optional<std::int64_t> crossover(const LayerBucket& bucket, const SearchHistory& low,
                                      const SearchHistory& top) {
  constexpr double kClearLoss = 1.015;
  constexpr std::int64_t kNarrowest = 32;
  const std::int64_t width = bucket.top - bucket.range.low + 1;
  const std::optional<Config> lower = low.winner();
  const std::optional<Config> upper = top.winner();
  if (width < std::max(kNarrowest, bucket.top / 24) || !lower || !upper || top.on_cpu()) return std::nullopt;
  const auto loss = [](const SearchHistory& point, const Config& config) {
    return point.time_of(config).value_or(kForever) / *point.time_of(*point.winner());
  };
  if (loss(low, *upper) < kClearLoss || loss(top, *lower) < kClearLoss) return std::nullopt;
  // Times jump where a tile ends, so the bound is the roundest number near the middle.
  const auto step = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(width)) / 2);
  return (bucket.range.low - 1 + width / 2 + step / 2) / step * step;
}

std::vector<Config> shortlist(std::span<const Config> candidates, std::span<SearchHistory* const> points) {
  std::vector<Config> kept;
  for (const Config& config : candidates) {
    const auto beats_first = [&](const SearchHistory* point) {
      return point->time_of(config).value_or(kForever) <
             point->time_of(candidates.front()).value_or(kForever);
    };
    // If the vendor's default leads, the runner-up stays too, in case the default proves uneven.
    const auto vendor = points.front()->vendor_default();
    if (kept.empty() || config == vendor || (kept.size() == 1 && kept.front() == vendor) ||
        std::ranges::any_of(points, beats_first))
      kept.push_back(config);
  }
  return kept;
}

}  // namespace tilesweep
