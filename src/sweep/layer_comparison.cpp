#include "sweep/layer_comparison.h"

#include <algorithm>
#include <ranges>

#include "sweep/bucket_comparison.h"

namespace tilesweep {
namespace {

constexpr int kMostSplits = 2;

bool has_finished_search(const SearchHistory& top) {
  return top.winner() && top.verdict()->effort != Effort::cut_short;
}

}  // namespace

LayerComparison::LayerComparison(const LayerPlan& plan, Histories& histories, const Notify& notify)
    : plan_(plan), histories_(histories), notify_(notify) {
  const std::vector<LayerPlan::Entry>& entries = plan.entries();
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const LayerBucket& bucket = entries[i].bucket;
    const SearchHistory& top = at(bucket.top);
    if ((entries[i].compared && !top.changed()) || !has_finished_search(top)) continue;
    std::vector<const SearchHistory*> neighbours;
    for (const std::size_t other : {i - 1, i + 1}) {
      if (other < entries.size()) neighbours.push_back(&at(entries[other].bucket.top));
    }
    std::vector<Config> candidates = bucket_candidates(bucket, top, neighbours);
    std::erase_if(candidates, [&](const Config& config) { return !top.subject().allows(config); });
    pending_.push_back({bucket, std::move(candidates)});
  }
}

std::vector<SearchHistory*> LayerComparison::inner_of(const LayerBucket& bucket,
                                                      std::span<const Config> candidates) const {
  std::vector<SearchHistory*> inner;
  for (const std::int64_t m : inner_points(bucket)) {
    SearchHistory& point = at(m);
    // A user's kernel may take only some M.
    const auto takes = [&](const Config& config) {
      return !config.space->why_unsupported(point.call()) && point.subject().allows(config);
    };
    if (std::ranges::any_of(candidates, takes)) inner.push_back(&point);
  }
  return inner;
}

std::vector<std::pair<Config, Problem>> LayerComparison::launches() const {
  std::vector<std::pair<Config, Problem>> all;
  for (const auto& [bucket, candidates] : pending_) {
    for (const Config& config : candidates) {
      for (const SearchHistory* point : inner_of(bucket, {&config, 1}))
        all.emplace_back(config, point->subject().problem);
    }
  }
  return all;
}

bool LayerComparison::compare_point(SearchHistory& point, std::vector<Config> candidates, Checked level,
                                    Measurer& measurer) {
  compared_.insert(point.subject().problem.m);
  std::erase_if(candidates, [&](const Config& config) { return !point.subject().allows(config); });
  try {
    compare_at(point, candidates, level, measurer, about(point, notify_));
  } catch (const WorkerFailure& failure) {
    point.failure = failure.what();
  }
  return failure_of(point).empty() && std::ranges::none_of(point.measurements(), is_transient);
}

void LayerComparison::compare(const Pending& pending, int splits, Measurer& measurer) {
  const auto& [bucket, candidates] = pending;
  SearchHistory& top = at(bucket.top);
  const std::vector<SearchHistory*> inner = inner_of(bucket, candidates);
  bool finished = true;
  for (SearchHistory* point : inner)
    finished = compare_point(*point, candidates, Checked::repeated_random_data, measurer) && finished;
  if (!inner.empty()) {
    // The all-positive data tests the accumulators' precision, which depends on K alone, so a config need
    // meet it only at the top.
    const std::vector<Config> kept = shortlist(candidates, inner);
    finished = compare_point(top, kept, Checked::all_data, measurer) && finished;
    const auto bound = plan_.adaptive() && splits > 0 ? crossover(bucket, *inner.back(), top) : std::nullopt;
    if (bound) {
      compare({{{*bound + 1, bucket.range.high}, bucket.top}, kept}, splits - 1, measurer);
      compare({{{bucket.range.low, *bound}, *bound}, kept}, splits - 1, measurer);
      return;
    }
    // The vendor's times jump from one M to the next, so the ends of a bucket say little about its inside.
    const auto vendor_wins = [](const SearchHistory* point) {
      return point->winner() && point->winner()->space->origin() == Origin::vendor;
    };
    if (kept.size() > 1 && (vendor_wins(&top) || std::ranges::any_of(inner, vendor_wins))) {
      for (const std::int64_t m : quarter_points(bucket))
        finished = compare_point(at(m), kept, Checked::repeated_random_data, measurer) && finished;
    }
  }
  if (finished) top.record(StoredBucket{bucket.range.low, bucket.range.high, plan_.adaptive()});
}

bool LayerComparison::check_replacements(Measurer& measurer) {
  std::set<std::string> faulty;
  bool any_failed = false;
  histories_.for_each_of_layer(plan_.layer(), Detail::decisive, [&](const ProblemResults& results) {
    for (const Measurement& measurement : results.measurements) {
      any_failed = any_failed || measurement.status != Status::ok;
      if (is_fault(measurement)) faulty.insert(measurement.config);
    }
  });
  if (!any_failed) return false;
  for (const LayerPlan::Entry& entry : plan_.entries()) {
    const SearchHistory& top = at(entry.bucket.top);
    if (!has_finished_search(top)) continue;
    const auto anywhere_inside = [&](const Config& config, const auto& condition) {
      return std::ranges::any_of(inner_of(entry.bucket, {&config, 1}),
                                 [&](const SearchHistory* point) { return condition(point->find(config)); });
    };
    const auto has_not_failed = [&](const Config& config) {
      return !faulty.contains(config.text()) && !anywhere_inside(config, [](const Measurement* known) {
        return known != nullptr && known->status != Status::ok;
      });
    };
    if (has_not_failed(*top.winner())) continue;
    const std::vector<Config> leaders = top.leaders(top.measurements().size());
    const auto next = std::ranges::find_if(leaders, has_not_failed);
    if (next == leaders.end() ||
        !anywhere_inside(*next, [](const Measurement* known) { return known == nullptr; }) ||
        !replacements_.emplace(entry.bucket.top, next->text()).second) {
      continue;
    }
    compare({entry.bucket, {*next}}, 0, measurer);
    return true;
  }
  return false;
}

std::size_t LayerComparison::run(Measurer& measurer, Progress& progress) {
  for (const Pending& pending : std::views::reverse(pending_)) {
    compare(pending, kMostSplits, measurer);
    ++progress.buckets.done;
  }
  while (check_replacements(measurer)) {
  }
  std::size_t failed = 0;
  for (const std::int64_t m : compared_) {
    const std::string failure = failure_of(at(m));
    if (failure.empty()) continue;
    about(at(m), notify_)(failure);
    ++failed;
  }
  return failed;
}

}  // namespace tilesweep
