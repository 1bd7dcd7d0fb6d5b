// What the fused steps compute, and what the host hands their kernels. This file compiles on both sides.
//
// A step makes a row of 16-bit values, and then stores it as it is or quantises it to FP8.
#pragma once

#include "kernels/common/element.h"

namespace tilesweep::steps {

enum class Kind : u8 {
  rms_norm,  // Of x, or of x + residual.
  gated_activation,
  static_quantization,  // The values are x itself.
};

// Which values share a scale. That of a tensor is given, and the others are found.
enum class Scaling : u8 { none, row, block, tensor };

constexpr int kBlockWidth = 128;

struct Arguments {
  const void* x;
  const void* residual;
  const void* weight;
  const float* given_scale;
  void* y;
  void* new_residual;
  float* scales;
  i64 x_stride;  // Between rows, in elements.
  i64 residual_stride;
  i64 y_stride;
  u32 rows;
  u32 width;  // Of y.
  u32 scales_in_row;
  float inverse_width;
  float epsilon;
};

TS_INLINE float norm_factor(const Arguments& call, float sum_of_squares) {
  const float mean = sum_of_squares * call.inverse_width + call.epsilon;
#if defined(__CUDA_ARCH__)
  return rsqrtf(mean);
#else
  return 1.0f / __builtin_sqrtf(mean);
#endif
}

// As in transformers, the normalised value is rounded to the weight's type before it meets the weight.
template <typename Weight>
TS_INLINE float weighted(float normalized, float weight) {
  return to_float(from_float<Weight>(normalized)) * weight;
}

}  // namespace tilesweep::steps
