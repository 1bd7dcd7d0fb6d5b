#include "sweep/layers.h"

#include <algorithm>

namespace tilesweep {
namespace {

// 16,384 tokens that each go to 8 experts.
constexpr std::int64_t kMostRoutedRows = std::int64_t{1} << 17;
constexpr std::size_t kOwnRivals = 2;
constexpr std::size_t kPredictedRivals = 2;
constexpr std::size_t kPredictedFrom = 40;

void add_rival(std::vector<Config>& rivals, const Config& config) {
  if (std::ranges::count(rivals, config) == 0) rivals.push_back(config);
}

// The configs that were measured at the top, by the time over the whole bucket that this and the cost model
// predict. A smaller tile that loses a little at the top often wins below it.
std::vector<Config> predicted_leaders(const Ledger& top, const Bucket& bucket) {
  const Subject& subject = top.subject();
  const auto estimate = [&](const Config& config, std::int64_t m) {
    Problem problem = subject.problem;
    problem.m = m;
    return config.kernel->estimate_us(config.values, dense_call(problem, subject.family->operation),
                                      subject.provenance.device);
  };
  std::vector<std::pair<double, Config>> scored;
  for (Config& config : top.leaders(kPredictedFrom)) {
    const double us = top.time_of(config).value_or(kForever);
    const double top_estimate = estimate(config, subject.problem.m);
    double product = us;
    for (const std::int64_t m : inner_points(bucket)) {
      product *= top_estimate > 0 ? us * estimate(config, m) / top_estimate : us;
    }
    scored.emplace_back(product, std::move(config));
  }
  std::ranges::stable_sort(scored, {}, [](const auto& entry) { return entry.first; });
  std::vector<Config> configs;
  for (auto& entry : std::span(scored).first(std::min(scored.size(), kPredictedRivals))) {
    configs.push_back(std::move(entry.second));
  }
  return configs;
}

}  // namespace

std::vector<Bucket> layer_buckets(const Problem& layer, const Bounds& bounds) {
  std::vector<Bucket> buckets = buckets_of(bounds);
  const std::int64_t most_rows = layer.groups > 1 ? kMostRoutedRows : kMaxExtent;
  while (buckets.size() > 1 && buckets.back().top() > most_rows / layer.groups) buckets.pop_back();
  return buckets;
}

std::vector<std::int64_t> inner_points(const Bucket& bucket) {
  std::vector<std::int64_t> points;
  if (bucket.high != kUnbounded && bucket.high - bucket.low >= 2) {
    // An odd M, since most that a table serves are no multiple of any tile.
    const std::int64_t middle = (bucket.low + bucket.high) / 2;
    points.push_back(bucket.high - bucket.low < 16 ? middle : (middle + (bucket.high - bucket.low) / 16) | 1);
  }
  if (bucket.low < bucket.top()) points.push_back(bucket.low);
  return points;
}

std::vector<Config> choose_rivals(std::span<const Ledger* const> tops, std::size_t index,
                                  const Bucket& bucket) {
  const Ledger& top = *tops[index];
  const std::optional<Config> winner = top.winner();
  if (!winner) return {};
  std::vector<Config> rivals{*winner};
  for (const Config& config : top.leaders(kOwnRivals)) add_rival(rivals, config);
  // The bucket with no end is the dearest to measure, and the one in which M matters least.
  if (bucket.high == kUnbounded) return rivals;
  for (const Config& config : predicted_leaders(top, bucket)) add_rival(rivals, config);
  for (const std::size_t other : {index - 1, index + 1}) {
    if (other >= tops.size()) continue;
    if (const auto neighbour = tops[other]->winner()) add_rival(rivals, *neighbour);
  }
  return rivals;
}

void compare_rivals(Ledger& point, std::span<const Config> rivals, bool all_sets, Measurer& measurer,
                    const Notify& notify) {
  const std::optional<Config> incumbent = point.winner();
  const auto settled = [&](const Config& config) {
    const Measurement* const known = point.find(config);
    return known != nullptr && (known->status != Status::ok || known->method == Method::in_turn);
  };
  if (incumbent && std::ranges::all_of(rivals, settled)) return;

  double best_us = 0;
  for (const Config& config : rivals) {
    if (point.find(config) == nullptr)
      point.record(config, measurer.screen(point.subject(), config, best_us));
    const double us = point.time_of(config).value_or(best_us);
    best_us = best_us == 0 ? us : std::min(best_us, us);
  }
  const Effort effort = incumbent ? point.verdict()->effort : Effort::rivals;
  const bool searched = effort != Effort::rivals;
  Finals finals(point, measurer, incumbent, notify);
  if (incumbent) finals.enter(*incumbent, false);
  // The all-positive data tests the length of the sums, so a config need meet it at only one M.
  for (const Config& config : rivals) finals.enter(config, all_sets);
  finals.race(searched && !point.verdict()->vendor.empty());
  finals.conclude(effort);
}

}  // namespace tilesweep
