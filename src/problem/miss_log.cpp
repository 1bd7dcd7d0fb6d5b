#include "problem/miss_log.h"

#include <fmt/format.h>

namespace tilesweep {

std::string miss_log_row(const Problem& problem) {
  return fmt::format("{},{},{},{},{},{},{}\n", problem.family, dtype_name(problem.dtype), problem.m,
                     problem.n, problem.k, problem.groups, problem.bias);
}

}  // namespace tilesweep
