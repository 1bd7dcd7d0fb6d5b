// Made-up records for the tests of the store and its users.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

#include "helpers/problems.h"
#include "store/database.h"

namespace tilesweep::samples {

inline Provenance gpu(const std::string& kernel_hash = "k1", const std::string& driver = "580") {
  return {{.backend = Backend::cuda,
           .name = "Test GPU",
           .arch = "sm90",
           .sm_count = 132,
           .memory_bytes = 85'000'000'000,
           .memory_gbps = 3000,
           .driver = driver,
           .compiler = "nvrtc 13.0"},
          kernel_hash};
}

inline Problem shape(std::int64_t m, std::int64_t n = 64, std::int64_t k = 128) {
  return Product{.m = m, .n = n, .k = k};
}

inline std::string tile(int size) { return fmt::format(R"({{"BLOCK_SIZE_M":{}}})", size); }

inline Measurement timed(int size, double time_us, Method method = Method::in_turn) {
  return {.config = tile(size), .time_us = time_us, .spread = 0.005, .samples = 20, .method = method};
}

inline Measurement failed(int size, Status status, const std::string& log = "why") {
  return {.config = tile(size), .status = status, .log = log};
}

// Records a finished search that the first measurement won.
inline void finish(Database& database, const Provenance& provenance, const Problem& problem,
                   const std::vector<Measurement>& measurements, Effort effort = Effort::searched) {
  database.record(provenance, problem, measurements);
  database.record(provenance, problem, Verdict{.winner = measurements.front().config, .effort = effort});
}

inline std::vector<ProblemResults> select(const Database& database, const Selection& selection = {}) {
  std::vector<ProblemResults> found;
  database.for_each(selection,
                    [&](const Provenance&, const ProblemResults& results) { found.push_back(results); });
  return found;
}

}  // namespace tilesweep::samples
