// Runs a search against recorded times.
#pragma once

#include <algorithm>
#include <limits>
#include <set>
#include <vector>

#include "sweep/search/compile_budget.h"
#include "sweep/search/search.h"

struct Replay {
  double best_us = std::numeric_limits<double>::infinity();
  std::set<std::size_t> tried;
  int compiles = 0;
};

// A time of 0 stands for a failure. `compiled` has the programs that are ready, and gains those asked for.
inline Replay replay_search(tilesweep::Search& search, const std::vector<tilesweep::Candidate>& candidates,
                            const std::vector<double>& times_us, std::set<int>& compiled,
                            const tilesweep::CompileBudget& budget = tilesweep::CompileBudget()) {
  const auto ready = [&](int program) { return compiled.contains(program); };
  Replay replay;
  for (bool progress = true; progress;) {
    progress = false;
    for (const std::size_t i : search.programs_to_compile(budget.programs_per_round(1, 64, 64),
                                                          budget.least_gain(), ready, ready)) {
      compiled.insert(candidates[i].program);
      ++replay.compiles;
      progress = true;
    }
    while (const auto i = search.next(ready)) {
      const double us = times_us[*i];
      search.observe(*i, us > 0 ? std::optional(us) : std::nullopt, 5e-4 + 5e-6 * us);
      if (us > 0) replay.best_us = std::min(replay.best_us, us);
      replay.tried.insert(*i);
      progress = true;
    }
  }
  return replay;
}
