// Moving and combining vectors of eight elements. `left` counts from a vector's start to the end of its row.
// What lies beyond reads as zero, and is not written. Unless they are `Aligned`, elements move one by one.
#pragma once

#include "kernels/quant/vector.cuh"
#include "kernels/steps/definition.h"

namespace tilesweep::steps {

using quant::WideVector;
constexpr int kVectorSize = 8;

template <bool Aligned, typename Element>
TS_INLINE WideVector<Element> load_vector(const Element* source, i32 left) {
  WideVector<Element> vector;
  if constexpr (Aligned) {
    if (left > 0) vector.template load<false>(source);
  } else {
#pragma unroll
    for (int i = 0; i < kVectorSize; ++i) {
      const Element element = i < left ? source[i] : Element{};
      if constexpr (sizeof(Element) == 4) {
        vector.words[i] = float_bits(element);
      } else {
        vector.words[i / 2] |= u32{element.bits} << (16 * (i % 2));
      }
    }
  }
  return vector;
}

template <bool Aligned, typename Element>
TS_INLINE void store_vector(Element* target, i32 left, const WideVector<Element>& vector) {
  const u32* const words = vector.words;
  if constexpr (!Aligned) {
#pragma unroll
    for (int i = 0; i < kVectorSize; ++i) {
      if (i < left) target[i].bits = static_cast<u16>(words[i / 2] >> (16 * (i % 2)));
    }
  } else if (left > 0) {
#if defined(__CUDA_ARCH__)
    // Left to itself, NVRTC splits some of these stores into four.
    asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(target), "r"(words[0]), "r"(words[1]),
                 "r"(words[2]), "r"(words[3])
                 : "memory");
#else
    __builtin_memcpy(__builtin_assume_aligned(target, 16), words, 16);
#endif
  }
}

template <bool Aligned, typename Element>
TS_INLINE void store_quantized(Fp8* target, i32 left, const WideVector<Element>& vector, float factor) {
  if constexpr (!Aligned) {
#pragma unroll
    for (int i = 0; i < kVectorSize; ++i) {
      if (i < left) target[i] = from_float<Fp8>(vector[i] * factor);
    }
  } else if (left > 0) {
    vector.store(target, factor);
  }
}

// Rounds value(0) to value(7).
template <typename Element, typename Value>
TS_INLINE WideVector<Element> make_vector(Value value) {
  WideVector<Element> vector;
#pragma unroll
  for (int i = 0; i < kVectorSize; i += 2) {
#if defined(__CUDA_ARCH__)
    vector.words[i / 2] = from_float_pair<Element>(value(i), value(i + 1));
#else
    vector.words[i / 2] = from_float<Element>(value(i)).bits | u32{from_float<Element>(value(i + 1)).bits}
                                                                   << 16;
#endif
  }
  return vector;
}

#if defined(__CUDA_ARCH__)
// a * b + c for two 16-bit values at once. Before sm90, bf16 has no other packed arithmetic.
template <typename Element>
TS_INLINE u32 fma_pair(u32 a, u32 b, u32 c) {
  u32 result;
  if constexpr (kIsSame<Element, Fp16>) {
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  }
  return result;
}
#endif

template <typename Element>
TS_INLINE WideVector<Element> add_vectors(WideVector<Element> a, const WideVector<Element>& b) {
#if defined(__CUDA_ARCH__)
  constexpr u32 kOnes = kIsSame<Element, Fp16> ? 0x3c003c00 : 0x3f803f80;
#pragma unroll
  for (int i = 0; i < kVectorSize / 2; ++i) a.words[i] = fma_pair<Element>(a.words[i], kOnes, b.words[i]);
  return a;
#else
  return make_vector<Element>([&](int i) { return a[i] + b[i]; });
#endif
}

template <typename Element, typename Weight>
TS_INLINE WideVector<Element> normalize_vector(const WideVector<Element>& x, float factor,
                                               const WideVector<Weight>& weight) {
#if defined(__CUDA_ARCH__)
  if constexpr (kIsSame<Element, Weight>) {
    constexpr u32 kNegativeZeros = 0x80008000;
    WideVector<Element> y = make_vector<Element>([&](int i) { return x[i] * factor; });
#pragma unroll
    for (int i = 0; i < kVectorSize / 2; ++i)
      y.words[i] = fma_pair<Element>(y.words[i], weight.words[i], kNegativeZeros);
    return y;
  }
#endif
  return make_vector<Element>([&](int i) { return weighted<Weight>(x[i] * factor, weight[i]); });
}

}  // namespace tilesweep::steps
