#include "report/comparison.h"

#include <fmt/format.h>

#include <algorithm>

namespace tilesweep {
namespace {

std::string caveat_of(const Verdict& verdict) {
  if (verdict.other_processes > 0) return "the device was shared";
  if (verdict.throttled) return "the device was throttled";
  return verdict.effort < Effort::searched ? "a search was incomplete" : "";
}

Change classify_change(const Verdict& before, const ProblemResults& results, double tolerance) {
  const Verdict& after = *results.verdict;
  Change change{results.problem, before, after};
  change.noise = std::max(tolerance, before.winner_spread + after.winner_spread);
  const auto failure = std::ranges::find_if(results.measurements, [&](const Measurement& measurement) {
    return measurement.status != Status::ok && measurement.config == before.winner;
  });
  if (!before.winner) {
    if (after.winner) change.trend = Trend::faster;
    change.note = "no config was right before";
  } else if (!after.winner) {
    change.trend = Trend::broken;
    change.note = "no config is right";
  } else if (failure != results.measurements.end()) {
    change.trend = Trend::broken;
    change.note = fmt::format("the old winner now fails: {}", status_name(failure->status));
  } else {
    if (change.ratio() > 1 + change.noise) change.trend = Trend::slower;
    if (change.ratio() < 1 / (1 + change.noise)) change.trend = Trend::faster;
    change.note = caveat_of(caveat_of(after).empty() ? before : after);
  }
  return change;
}

}  // namespace

Outcomes read_outcomes(const Database& database, Selection selection) {
  selection.detail = Detail::decisive;
  Outcomes outcomes;
  database.for_each(selection, [&](const Provenance&, const ProblemResults& results) {
    if (!results.verdict) return;
    ProblemResults& kept =
        outcomes[results.problem] = {.problem = results.problem, .verdict = results.verdict};
    std::ranges::copy_if(results.measurements, std::back_inserter(kept.measurements),
                         [](const Measurement& measurement) { return measurement.status != Status::ok; });
  });
  return outcomes;
}

std::vector<Change> compare_outcomes(const Outcomes& before, const Outcomes& after, double tolerance) {
  std::vector<Change> changes;
  for (const auto& [problem, results] : after) {
    const auto old = before.find(problem);
    if (old != before.end()) changes.push_back(classify_change(*old->second.verdict, results, tolerance));
  }
  std::ranges::stable_sort(changes, {},
                           [](const Change& change) { return std::pair(change.trend, -change.ratio()); });
  return changes;
}

}  // namespace tilesweep
