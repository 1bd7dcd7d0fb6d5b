#include "sweep/outcomes.h"

#include <algorithm>

namespace tilesweep {
namespace {

using State = Outcome::State;

void count_into(Outcome& outcome, std::span<const Measurement> measurements) {
  for (const Measurement& measurement : measurements) {
    ++outcome.configs;
    outcome.failed_configs += measurement.status == Status::ok ? 0 : 1;
    outcome.transient_failures += is_transient(measurement) ? 1 : 0;
  }
}

class OutcomeList {
 public:
  OutcomeList(const Histories& histories, const std::map<Problem, Winner>& earlier, TuneReport& report)
      : histories_(histories),
        earlier_(earlier),
        outcomes_(report.outcomes),
        unreached_(report.unreached.emplace_back(histories.device(), std::vector<Problem>()).second) {}

  void add_problem(const Problem& problem) {
    if (const SearchHistory* history = histories_.find(problem)) {
      if (rows_.try_emplace(problem, outcomes_.size()).second) outcomes_.push_back(outcome_of(*history));
    } else if (const Winner* winner = earlier_winner(problem);
               winner != nullptr && !winner->stale && winner->effort >= Effort::searched) {
      finished_earlier_.insert(problem);
    } else {
      unreached_.push_back(problem);
    }
  }

  // Each of `tops` stands for the M down to the one before.
  void add_bucket_counts(const Problem& layer, const std::set<std::int64_t>& tops) {
    for (const std::int64_t m : tops) bucket_tops_.insert(with_m(layer, m));
    histories_.for_each_of_layer(layer, Detail::all, [&](const ProblemResults& results) {
      const auto top = tops.lower_bound(results.problem.m);
      if (top == tops.end() || with_m(results.problem, 0) != layer || rows_.contains(results.problem)) return;
      if (const auto row = rows_.find(with_m(layer, *top)); row != rows_.end())
        count_into(outcomes_[row->second], results.measurements);
    });
  }

  // The run stopped before it came to these, but an earlier one left nothing to do.
  void add_finished_earlier(const Problem& sample) {
    if (finished_earlier_.empty()) return;
    Selection selection{device_model(histories_.device()), sample.family,
                        histories_.provenance_of(sample).kernel_hash};
    selection.detail = Detail::verdict;
    histories_.database().for_each(
        selection, [&](const Provenance& /*provenance*/, const ProblemResults& results) {
          const std::optional<Verdict>& verdict = results.verdict;
          if (!finished_earlier_.contains(results.problem) || !verdict || !verdict->winner) return;
          rows_.try_emplace(results.problem, outcomes_.size());
          outcomes_.push_back(
              {.device = histories_.device(),
               .problem = results.problem,
               .state = State::reused,
               .best = Measurement{*verdict->winner, Status::ok, verdict->winner_us, verdict->winner_spread},
               .verdict = verdict});
        });
  }

  void compare_with_export(const Problem& sample) {
    std::optional<ExportPreview> preview;
    for (const auto& [problem, row] : rows_) {
      Outcome& outcome = outcomes_[row];
      if (problem.family != sample.family || !outcome.verdict) continue;
      if (!preview) preview.emplace(histories_.database(), histories_.provenance_of(sample), sample.family);
      outcome.departure = preview->departure(problem, *outcome.verdict->winner);
      const SearchHistory* const history = histories_.find(problem);
      if (history == nullptr || !outcome.departure ||
          !(outcome.departure->ruled_out || bucket_tops_.contains(problem)))
        continue;
      for (const Measurement& measurement : history->measurements()) {
        if (measurement.config == outcome.departure->config) outcome.best = measurement;
      }
    }
  }

 private:
  const Winner* earlier_winner(const Problem& problem) const {
    const auto found = earlier_.find(problem);
    return found == earlier_.end() ? nullptr : &found->second;
  }

  Outcome outcome_of(const SearchHistory& history) const {
    const Winner* const earlier = earlier_winner(history.subject().problem);
    const std::optional<Config> winner = history.winner();
    Outcome outcome{.device = histories_.device(),
                    .problem = history.subject().problem,
                    .verdict = winner ? history.verdict() : std::nullopt,
                    .was_stale = earlier != nullptr && earlier->stale,
                    .failure = failure_of(history)};
    for (const Config& best : winner ? std::vector{*winner} : history.leaders(1))
      outcome.best = *history.find(best);
    count_into(outcome, history.measurements());
    if (winner && outcome.verdict->effort >= Effort::searched)
      outcome.state = history.changed() ? State::tuned : State::reused;
    if (!outcome.failure.empty()) outcome.state = State::failed;
    return outcome;
  }

  const Histories& histories_;
  const std::map<Problem, Winner>& earlier_;
  std::vector<Outcome>& outcomes_;
  std::vector<Problem>& unreached_;
  std::map<Problem, std::size_t> rows_;  // Places in `outcomes_`.
  std::set<Problem> bucket_tops_;
  std::set<Problem> finished_earlier_;
};

}  // namespace

void add_outcomes(const TuneRequest& request, const Histories& histories, const std::list<LayerPlan>& plans,
                  const std::map<Problem, Winner>& earlier, TuneReport& report) {
  const Workload& workload = request.workload;
  OutcomeList list(histories, earlier, report);
  for (const Problem& problem : workload.problems) list.add_problem(problem);

  std::set<Problem> given;
  if (!workload.layers.empty()) given.insert(workload.problems.begin(), workload.problems.end());
  std::map<Problem, const LayerPlan*> plan_of;
  for (const LayerPlan& plan : plans) plan_of[plan.layer()] = &plan;
  for (const Problem& layer : workload.layers) {
    std::set<std::int64_t> tops;
    for (const LayerBucket& bucket : initial_buckets(layer, request.buckets)) tops.insert(bucket.top);
    const auto plan = plan_of.find(layer);
    if (plan != plan_of.end()) {
      for (const LayerPlan::Entry& entry : plan->second->entries()) {
        const SearchHistory* const top = histories.find(with_m(layer, entry.bucket.top));
        if (top != nullptr && top->searched) tops.insert(entry.bucket.top);
      }
    }
    for (const std::int64_t m : tops) {
      if (!given.contains(with_m(layer, m))) list.add_problem(with_m(layer, m));
    }
    if (plan != plan_of.end()) list.add_bucket_counts(layer, tops);
  }
  for (const Problem& sample : request.family_samples()) {
    list.add_finished_earlier(sample);
    list.compare_with_export(sample);
  }
}

}  // namespace tilesweep
