// What the quantisation kernels compute, and what the host hands them. This file compiles on both sides.
//
// A segment is the run of elements that share a scale: a row, or 128 elements of one.
#pragma once

#include "kernels/common/element.h"

namespace tilesweep::quant {

struct Arguments {
  const void* x;
  void* q;
  float* scales;
  i64 rows;
  i64 x_stride;  // Between rows, in elements.
  i64 q_stride;
  u32 row_width;
  u32 segment_width;  // The last of a row may be narrower.
  u32 segments;       // In a row.
};

template <typename Output>
constexpr float kLargest = Output::kMax;
template <>
inline constexpr float kLargest<i8> = 127.0f;

// `amax` is the largest finite magnitude of a segment. The floor keeps the scale's reciprocal finite.
template <typename Output>
TS_INLINE float scale_for(float amax) {
  constexpr float kSmallestNormal = 0x1p-126f;
  const float scale = (amax == 0.0f ? kLargest<Output> : amax) / kLargest<Output>;
  return scale < kSmallestNormal ? kSmallestNormal : scale;
}

TS_INLINE u32 width_of_segment(const Arguments& call, u32 segment) {
  const u32 rest = call.row_width - segment * call.segment_width;
  return rest < call.segment_width ? rest : call.segment_width;
}

}  // namespace tilesweep::quant
