// Test data, as a function of position.
//
// On the exact data no product is zero, so any one dropped term changes a sum. Yet sums stay below 256, and
// so are exact even in bf16, because the terms at positions k and K - 1 - k cancel, but for a few pairs that
// differ from one row of W to the next.
#pragma once

#include "kernels/harness/portable.h"

namespace tilesweep::harness {

// A column's place among the mirrored pairs.
struct Pair {
  u32 first;       // The lower of its two columns.
  u32 live_every;  // One pair in this many does not cancel: at most 6 in each mirrored span.
};

// Columns pair up end to end within [0, mirrored), and within the rest.
TS_INLINE Pair pair_of(u32 column, u32 mirrored, i64 columns) {
  const u32 begin = column < mirrored ? 0 : mirrored;
  const u32 end = column < mirrored ? mirrored : static_cast<u32>(columns);
  const u32 mirror = begin + (end - 1 - column);
  return {column < mirror ? column : mirror, (end - begin) / 12 + 1};
}

TS_INLINE float sign_from(u32 bits) { return (bits & 1) != 0 ? -1.0f : 1.0f; }
TS_INLINE float one_or_two(u32 bits) { return (bits & 2) != 0 ? 2.0f : 1.0f; }
TS_INLINE float unit_from(u32 bits) { return static_cast<float>(static_cast<i32>(bits >> 8) | 1) * 0x1p-24f; }

TS_INLINE float pattern_value(const Fill& job, i64 row, u32 column) {
  const u32 row_bits = scramble(static_cast<u32>(row) ^ scramble(job.seed));
  const u32 bits = scramble(row_bits + column);
  const Pair pair = pair_of(column, job.mirrored, job.target.columns);
  const u32 pair_bits = scramble(row_bits + pair.first);
  switch (job.pattern) {
    case Pattern::centred:
      return sign_from(bits) * unit_from(bits);
    case Pattern::positive:
      return unit_from(bits);
    case Pattern::scales:
      return 0.5f + 0.5f * unit_from(bits);
    case Pattern::exact_a:
      return sign_from(pair_bits);
    case Pattern::opposite_a:
      return sign_from(pair_bits + (column != pair.first ? 1 : 0));
    case Pattern::exact_w: {
      const bool cancels = column != pair.first && (pair.first + (row_bits >> 2)) % pair.live_every != 0;
      return sign_from(pair_bits + (cancels ? 1 : 0)) * one_or_two(pair_bits);
    }
    case Pattern::exact_scales:
      return one_or_two(pair_bits);
    case Pattern::peaks: {
      const u32 kind = static_cast<u32>(row) % 7;
      const u32 width = static_cast<u32>(job.target.columns);
      const u32 peak = kind == 0 ? width - 1 : kind == 1 ? 0 : row_bits % width;
      const float size = column == peak ? static_cast<float>(5 + row_bits % 9) : one_or_two(bits);
      return kind == 3 ? 0.0f : sign_from(bits) * size;
    }
    default:
      return 1.0f;
  }
}

template <typename Element>
TS_INLINE void fill_elements(const Fill& job, Element* data) {
  for_each_cell(job.target.rows, job.target.columns, [&](i64 row, i64 column) {
    const float value = job.gain * pattern_value(job, row, static_cast<u32>(column));
    data[row * job.target.stride + column] = from_float<Element>(value);
  });
}

TS_INLINE void run(const Fill& job) {
  with_elements(job.target, [&](auto* data) { fill_elements(job, data); });
}

}  // namespace tilesweep::harness
