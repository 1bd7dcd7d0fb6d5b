#include "sweep/layers.h"

#include <algorithm>
#include <bit>

#include "support/arithmetic.h"

namespace tilesweep {
namespace {

// 16,384 tokens that each go to 8 experts.
constexpr std::int64_t kMostRoutedRows = std::int64_t{1} << 17;
// Tile heights are multiples of this, so no time jumps in between.
constexpr std::int64_t kRowStep = 8;
// The predicted losses that are worth another search. After measuring, only a clear miss is.
constexpr double kPlannedLoss = 1.03;
constexpr double kMeasuredLoss = 1.045;
// A search costs in proportion to the product's time, so a long product must lose more.
constexpr double kLongProductUs = 600;
constexpr double kLongProductLoss = 1.06;
constexpr double kSameTime = 1.008;

// How far apart the values of M are at which the cost model is asked: 16 to a doubling.
std::int64_t probe_step(std::int64_t m) {
  return std::max(kRowStep, static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(m)) / 16));
}

std::int64_t probe_below(std::int64_t m) {
  return m == 1 ? 0 : (m - 1) / probe_step(m - 1) * probe_step(m - 1);
}

}  // namespace

std::vector<LayerBucket> initial_buckets(const Problem& layer, const BucketRequest& request) {
  const std::int64_t most_rows = layer.groups() > 1 ? kMostRoutedRows : kMaxExtent;
  std::vector<LayerBucket> buckets;
  for (const Bucket& range : buckets_of(request.bounds.empty() ? standard_bounds() : request.bounds)) {
    if (!buckets.empty() && (range.low > request.max_m || range.top() > most_rows / layer.rows_per_m()))
      break;
    buckets.push_back({range, range.top()});
  }
  return buckets;
}

LayerModel::LayerModel(const Family& family, const Problem& layer, DeviceInfo device)
    : family_(family), one_row_(family.call_for(with_m(layer, 1))), device_(std::move(device)) {}

Call LayerModel::call_at(std::int64_t m) const {
  Call call = one_row_;
  call.m *= m;
  return call;
}

Config LayerModel::pick_at(std::int64_t m) const {
  if (const std::lock_guard lock(mutex_); picks_.contains(m)) return picks_.at(m);
  Config pick = family_.best_estimate(call_at(m), device_);
  const std::lock_guard lock(mutex_);
  return picks_[m] = std::move(pick);
}

double LayerModel::estimate_us(const Config& config, std::int64_t m) const {
  return config.space->estimate_us(config.values, call_at(m), device_);
}

std::int64_t LayerModel::end_of_step(const Config& config, std::int64_t m, std::int64_t limit) const {
  const double most_us = kSameTime * estimate_us(config, m);
  const std::int64_t end = std::min(limit, m + probe_step(m));
  while (m + kRowStep < end && estimate_us(config, m + kRowStep) <= most_us) m += kRowStep;
  return m;
}

// The cost model misses some of the steps in a product's time. Where it is only a few waves, a missed step
// costs much and a search little, so there a bucket spans at most a twelfth of its M.
bool LayerModel::is_too_wide(std::int64_t m, std::int64_t top, double us) const {
  constexpr std::int64_t kFewestRows = 128;
  constexpr double kFewWavesUs = 150;
  const bool has_waves = device_.backend != Backend::cpu && family_.operation->traits().has_tile_steps;
  return has_waves && m > kFewestRows && us < kFewWavesUs && 12 * top >= 13 * m && m == next_step_of_m(m);
}

std::vector<LayerBucket> LayerModel::split(const LayerBucket& bucket, const std::optional<Config>& winner,
                                           const std::optional<Config>& below) const {
  std::vector<LayerBucket> parts{bucket};
  if (probe_below(bucket.top) < bucket.range.low) return parts;
  // A measured winner is as fast as the model's pick at its own M, whatever the model says of it.
  struct Calibrated {
    Config config;
    double scale = 1;
  };
  const auto calibrated = [&](const std::optional<Config>& measured, std::int64_t m) {
    const Config pick = pick_at(m);
    const double us = measured ? estimate_us(*measured, m) : 0;
    return us > 0 ? Calibrated{*measured, estimate_us(pick, m) / us} : Calibrated{pick};
  };
  const auto time_at = [this](const Calibrated& one, std::int64_t m) {
    return one.scale * estimate_us(one.config, m);
  };

  Calibrated serving = calibrated(winner, bucket.top);
  const auto lower = below ? std::optional(calibrated(below, bucket.range.low - 1)) : std::nullopt;
  for (std::int64_t m = probe_below(bucket.top); m >= bucket.range.low; m = probe_below(m)) {
    Calibrated best{pick_at(m)};
    if (lower && time_at(*lower, m) < time_at(best, m)) best = *lower;
    const double best_us = time_at(best, m);
    const double loss = best_us > kLongProductUs ? kLongProductLoss : winner ? kMeasuredLoss : kPlannedLoss;
    if (time_at(serving, m) <= loss * best_us && (winner || !is_too_wide(m, parts.back().top, best_us)))
      continue;
    const std::int64_t bound = end_of_step(best.config, m, parts.back().top);
    parts.back().range.low = bound + 1;
    parts.push_back({{bucket.range.low, bound}, bound});
    serving = std::move(best);
  }
  std::ranges::reverse(parts);
  return parts;
}

std::vector<std::int64_t> inner_points(const LayerBucket& bucket) {
  const auto [low, high] = bucket.range;
  std::vector<std::int64_t> points;
  // The ends of a narrow bucket say all there is to say about its middle.
  if (high != kUnbounded && high - low >= std::max<std::int64_t>(2, high / 6)) {
    // An odd M, since most that a table serves are no multiple of any tile.
    const std::int64_t middle = (low + high) / 2;
    points.push_back(high - low < 16 ? middle : (middle + (high - low) / 16) | 1);
  }
  if (low < bucket.top) points.push_back(low);
  return points;
}

std::vector<std::int64_t> quarter_points(const LayerBucket& bucket) {
  const auto [low, high] = bucket.range;
  if (high == kUnbounded || high - low < 4 * kRowStep) return {};
  const std::int64_t quarter = (high - low) / 4;
  return {(low + quarter) | 1, (high - quarter) | 1};
}

}  // namespace tilesweep
