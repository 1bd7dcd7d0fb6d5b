#include "families/cpu/cost.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"

namespace tilesweep::cpu {
namespace {

// Round figures for a server core. They only have to rank configs.
constexpr double kCyclesPerMicrosecond = 3000;
constexpr double kFmaLatency = 4;
constexpr double kIssuesPerCycle = 2;
constexpr double kCyclesPerLaneSum = 3;
constexpr double kCyclesPerPackedElement = 0.25;
constexpr double kCyclesPerPackedRun = 40;
constexpr double kCyclesPerOutput = 1;
constexpr double kThreadStartMicroseconds = 40;

struct VectorUnit {
  int lanes;
  int registers;
};

VectorUnit vector_unit() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return {16, 32};
  return {__builtin_cpu_supports("avx") ? 8 : 4, 16};
#else
  return {4, 32};
#endif
}

// A product as a double, since it may not fit an integer.
double times(std::int64_t left, std::int64_t right) {
  return static_cast<double>(left) * static_cast<double>(right);
}

}  // namespace

bool fits_registers(const Blocking& blocking) {
  // A vector from each row of A and one from W. Compilers spill unless one more is left over.
  return blocking.tile_m * blocking.tile_n + blocking.tile_m + 1 < vector_unit().registers;
}

Schedule schedule(const Blocking& blocking, const Call& call, int cores) {
  const std::int64_t rows = ceil_div(call.m, call.groups);
  const std::int64_t row_blocks = ceil_div(rows, blocking.block_m);
  const std::int64_t column_blocks = ceil_div(call.n, blocking.block_n);
  const std::int64_t k_blocks = ceil_div(call.k, blocking.block_k);

  const int accumulators = blocking.tile_m * blocking.tile_n;
  const double step =
      std::max(kFmaLatency, accumulators / kIssuesPerCycle) + (blocking.tile_m + blocking.tile_n) / 8.0;
  const double tile = step * static_cast<double>(ceil_div(call.k, vector_unit().lanes)) +
                      kCyclesPerLaneSum * times(accumulators, k_blocks);
  const double packed_row = kCyclesPerPackedElement * static_cast<double>(call.k) +
                            kCyclesPerPackedRun * static_cast<double>(k_blocks);
  const double group = times(ceil_div(rows, blocking.tile_m), ceil_div(call.n, blocking.tile_n)) * tile +
                       (times(rows, column_blocks) + times(call.n, row_blocks)) * packed_row +
                       times(rows, call.n) * kCyclesPerOutput;
  const double serial = group * static_cast<double>(call.groups) / kCyclesPerMicrosecond;

  // Threads start one after another, so the best number grows as the root of the work.
  const double blocks = std::max(1.0, times(row_blocks * call.groups, column_blocks));
  const double worthwhile = std::floor(std::sqrt(serial / kThreadStartMicroseconds));
  const double threads = std::max(1.0, std::min({worthwhile, blocks, static_cast<double>(cores)}));
  return {static_cast<int>(threads),
          serial * std::ceil(blocks / threads) / blocks + (threads - 1) * kThreadStartMicroseconds};
}

}  // namespace tilesweep::cpu
