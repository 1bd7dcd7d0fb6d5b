// Consecutive elements in one thread's registers, with the packed instructions that work on them.
#pragma once

#include "kernels/common/element.h"

namespace tilesweep::quant {

// x * 0 + x is x if that is finite and NaN if not, and a maximum ignores NaN.
TS_INLINE float max_finite(float amax, float value) { return fmaxf(amax, fabsf(fmaf(value, 0.0f, value))); }

#if defined(__CUDA_ARCH__)
// The same for two 16-bit values at once.
#define TS_MAX_FINITE_PAIR(Element, type)                                                           \
  TS_INLINE u32 max_finite_pair(Element, u32 amax, u32 pair) {                                      \
    asm("{ .reg .b32 t; abs." type " t, %1; fma.rn." type " t, t, %2, t; max." type " %0, %0, t; }" \
        : "+r"(amax)                                                                                \
        : "r"(pair), "r"(0));                                                                       \
    return amax;                                                                                    \
  }
TS_MAX_FINITE_PAIR(Bf16, "bf16x2")
TS_MAX_FINITE_PAIR(Fp16, "f16x2")
#endif

// Four outputs in a word, the first in its lowest byte.
template <typename Output>
TS_INLINE u32 narrow_four(const float* values) {
  union {
    Output outputs[4];
    u32 word;
  } packed;
  for (int i = 0; i < 4; ++i) packed.outputs[i] = from_float<Output>(values[i]);
  return packed.word;
}

#if defined(TS_CUDA_FP8)
template <>
TS_INLINE u32 narrow_four<Fp8>(const float* values) {
  u32 word;
  asm("{ .reg .b16 low, high;"
      "  cvt.rn.satfinite.e4m3x2.f32 low, %2, %1;"
      "  cvt.rn.satfinite.e4m3x2.f32 high, %4, %3;"
      "  mov.b32 %0, {low, high}; }"
      : "=r"(word)
      : "f"(values[0]), "f"(values[1]), "f"(values[2]), "f"(values[3]));
  return word;
}
#endif

#if defined(__CUDA_ARCH__)
template <>
TS_INLINE u32 narrow_four<i8>(const float* values) {
  u32 word;
  asm("{ .reg .b32 high;"
      "  cvt.pack.sat.s8.s32.b32 high, %4, %3, 0;"
      "  cvt.pack.sat.s8.s32.b32 %0, %2, %1, high; }"
      : "=r"(word)
      : "r"(__float2int_rn(values[0])), "r"(__float2int_rn(values[1])), "r"(__float2int_rn(values[2])),
        "r"(__float2int_rn(values[3])));
  return word;
}
#endif

// A streaming load is evict-first, which leaves more of the cache to the output.
template <bool Streaming>
TS_INLINE void load_16_bytes(u32* words, const void* source) {
#if defined(__CUDA_ARCH__)
  // Volatile, so that the load stays behind the wait for the previous kernel.
#define TS_LOAD_16_BYTES(instruction)                                           \
  asm volatile(instruction " {%0, %1, %2, %3}, [%4];"                           \
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) \
               : "l"(source))
  if constexpr (Streaming) {
    TS_LOAD_16_BYTES("ld.global.cs.v4.u32");
  } else {
    TS_LOAD_16_BYTES("ld.global.v4.u32");
  }
#else
  using Words = u32 __attribute__((ext_vector_type(4)));
  const Words* address = static_cast<const Words*>(source);
  const Words loaded = Streaming ? __builtin_nontemporal_load(address) : *address;
  for (int i = 0; i < 4; ++i) words[i] = loaded[i];
#endif
}

// Eight elements that start at a multiple of 16 bytes, and whose outputs start at a multiple of 8.
template <typename Input>
struct WideVector {
  static constexpr int kSize = 8;
  static constexpr int kWords = kSize * sizeof(Input) / 4;
  u32 words[kWords] = {};

  template <bool Streaming>
  TS_INLINE void load(const Input* x) {
    for (int i = 0; i < kWords; i += 4)
      load_16_bytes<Streaming>(words + i, reinterpret_cast<const u32*>(x) + i);
  }

  static TS_INLINE float half_of(u32 word, int half) {
    return to_float(Input{static_cast<u16>(word >> (16 * half))});
  }

  TS_INLINE float operator[](int i) const {
    if constexpr (sizeof(Input) == 4) {
      return bits_float(words[i]);
    } else {
      return half_of(words[i / 2], i % 2);
    }
  }

  template <int Count>
  static TS_INLINE float amax(const WideVector (&vectors)[Count]) {
#if defined(__CUDA_ARCH__)
    if constexpr (sizeof(Input) == 2) {
      u32 pair = 0;
#pragma unroll
      for (int i = 0; i < Count * kWords; ++i)
        pair = max_finite_pair(Input{}, pair, vectors[i / kWords].words[i % kWords]);
      return fmaxf(half_of(pair, 0), half_of(pair, 1));
    }
#endif
    float largest = 0.0f;
#pragma unroll
    for (int i = 0; i < Count * kSize; ++i) largest = max_finite(largest, vectors[i / kSize][i % kSize]);
    return largest;
  }

  template <typename Output>
  TS_INLINE void store(Output* q, float factor) const {
    struct alignas(8) Outputs {
      u32 low, high;
    };
    float scaled[kSize];
#pragma unroll
    for (int i = 0; i < kSize; ++i) scaled[i] = (*this)[i] * factor;
    *reinterpret_cast<Outputs*>(q) = {narrow_four<Output>(scaled), narrow_four<Output>(scaled + 4)};
  }
};

// One element, for operands that are not aligned.
template <typename Input>
struct NarrowVector {
  static constexpr int kSize = 1;
  Input element = {};

  template <bool Streaming>
  TS_INLINE void load(const Input* x) {
    element = *x;
  }

  template <int Count>
  static TS_INLINE float amax(const NarrowVector (&vectors)[Count]) {
    float largest = 0.0f;
#pragma unroll
    for (int i = 0; i < Count; ++i) largest = max_finite(largest, to_float(vectors[i].element));
    return largest;
  }

  template <typename Output>
  TS_INLINE void store(Output* q, float factor) const {
    *q = from_float<Output>(to_float(element) * factor);
  }
};

}  // namespace tilesweep::quant
