// The two loops of quantisation on the CPU, which the host compiler vectorises.
#pragma once

#include "kernels/quant/definition.h"

namespace tilesweep::quant {

// The largest finite magnitude.
template <typename Input>
TS_INLINE float amax_of(const Input* x, u32 width) {
  u32 largest = 0;  // Non-negative floats compare as their bits do.
  for (u32 i = 0; i < width; ++i) {
    const u32 bits = float_bits(to_float(x[i])) & ~soft::kSign;
    const u32 finite = soft::select(bits < soft::kInfinity, bits, 0);
    largest = finite > largest ? finite : largest;
  }
  return bits_float(largest);
}

template <typename Input, typename Output>
TS_INLINE void quantize_with(float scale, const Input* __restrict x, Output* __restrict q, u32 width) {
  const float factor = 1.0f / scale;
  for (u32 i = 0; i < width; ++i) q[i] = from_float<Output>(to_float(x[i]) * factor);
}

}  // namespace tilesweep::quant
