// The reference's harness job. The host reads the struct, and the harness compiles the whole file.
#pragma once

#include "kernels/harness/jobs.h"

namespace tilesweep::harness {

// The gate of column c is at c * step in its row of `input`, and its up is `up_offset` further on.
struct GatedActivation {
  Matrix input;
  i64 step;
  i64 up_offset;
  float* output;  // Dense.
};

}  // namespace tilesweep::harness

#if defined(JOB)
#include "kernels/harness/portable.h"

namespace tilesweep::harness {

// By its series, so that it shares nothing with the kernel. The error is below 1e-12 up to |x| = 16.
TS_INLINE double exponential(double x) {
  constexpr int kHalvings = 6;
  double value = 1;
  for (int term = 12; term > 0; --term) value = 1 + value * x / (term << kHalvings);
  for (int i = 0; i < kHalvings; ++i) value *= value;
  return value;
}

TS_INLINE void run(const GatedActivation& job) {
  const i64 width = job.input.columns / 2;
  with_elements(job.input, [&](auto* data) {
    for_each_cell(job.input.rows, width, [&](i64 row, i64 column) {
      const i64 at = row * job.input.stride + column * job.step;
      const double gate = to_float(data[at]);
      const double up = to_float(data[at + job.up_offset]);
      job.output[row * width + column] = static_cast<float>(gate / (1 + exponential(-gate)) * up);
    });
  });
}

}  // namespace tilesweep::harness

#include "kernels/harness/entry.h"
#endif
