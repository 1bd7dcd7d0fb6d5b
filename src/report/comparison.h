// What became slower between two runs or devices.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "store/database.h"

namespace tilesweep {

// One side of a comparison: the finished searches of one device.
using Outcomes = std::map<Problem, ProblemResults>;

// Of a problem's stale searches it keeps the newest.
Outcomes read_outcomes(const Database& database, Selection selection);

enum class Trend : std::uint8_t { broken, slower, level, faster };

struct Change {
  Problem problem;
  Verdict before;
  Verdict after;
  Trend trend = Trend::level;
  double noise = 0;  // The change, as a fraction, up to which the two count as level.
  std::string note;  // What is broken, or else why the times may mislead.

  bool regressed() const { return trend == Trend::broken || trend == Trend::slower; }
  // Above 1 is slower. It is 0 unless both sides have a winner.
  double ratio() const { return before.winner && after.winner ? after.winner_us / before.winner_us : 0; }
};

// One for each problem that both sides have, the worst first. Noise is `tolerance` or the sum of the two
// winners' spreads, whichever is greater. A problem is broken if it lost its winner or the old winner now
// fails.
std::vector<Change> compare_outcomes(const Outcomes& before, const Outcomes& after, double tolerance);

}  // namespace tilesweep
