// The gated activations of a transformer's MLP. This file compiles as host code and as device code.
#pragma once

#include "kernels/common/basics.h"

namespace tilesweep {

enum class Activation : u8 {
  none,
  silu,       // gate * sigmoid(gate) * up
  gelu_tanh,  // gelu(gate) * up, with the tanh approximation
  swigluoai,  // gpt-oss's: gate * sigmoid(1.702 gate) * (up + 1), where gate <= 7 and -7 <= up <= 7
};

// value * sigmoid(argument)
TS_INLINE float times_sigmoid(float value, float argument) {
  constexpr float kLog2E = 1.44269504F;
#if defined(__CUDA_ARCH__)
  float power, reciprocal;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(-kLog2E * argument));
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(1 + power));
  return value * reciprocal;
#else
  return value / (1 + __builtin_exp2f(-kLog2E * argument));
#endif
}

// A NaN in either input gives NaN.
TS_INLINE float activate(Activation activation, float gate, float up) {
  if (activation == Activation::gelu_tanh)
    return times_sigmoid(gate, gate * (1.59576912F + 0.0713548163F * gate * gate)) * up;
  if (activation == Activation::swigluoai) {
    constexpr float kLimit = 7;
    const float low_gate = gate > kLimit ? kLimit : gate;
    const float low_up = up > kLimit ? kLimit : up;
    return times_sigmoid(low_gate, 1.702F * low_gate) * ((low_up < -kLimit ? -kLimit : low_up) + 1);
  }
  return times_sigmoid(gate, gate) * up;
}

}  // namespace tilesweep
