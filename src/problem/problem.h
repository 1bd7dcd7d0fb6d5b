#pragma once

#include <cstdint>
#include <string>

#include "problem/key.h"

namespace tilesweep {

// The largest M, N or K.
inline constexpr std::int64_t kMaxExtent = (std::int64_t{1} << 31) - 1024;

// One thing to tune. The family's Operation says which fields the key has, and what they mean.
struct Problem {
  std::string family;
  // The axis that tables divide into buckets: the rows, the mean rows in a group, or with top_k the tokens.
  // 0 stands for a layer, which is the problem at every M.
  std::int64_t m = 0;
  ProblemKey key;

  std::int64_t groups() const { return key.integer(kFieldGroups, 1); }
  // The rows in all groups are M times this.
  std::int64_t rows_per_m() const { return key.find(kFieldGroups) ? key.integer(kFieldTopK, groups()) : 1; }

  auto operator<=>(const Problem&) const = default;
};

inline Problem with_m(Problem problem, std::int64_t m) {
  problem.m = m;
  return problem;
}

}  // namespace tilesweep
