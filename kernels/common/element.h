// How elements are stored, and their conversions to and from float. This file compiles under NVRTC, hipRTC
// and the host compiler.
#pragma once

#include "kernels/common/basics.h"

namespace tilesweep {

// With float and i8, these are the element types.
struct Bf16 {
  u16 bits;
};
struct Fp16 {
  u16 bits;
};
// E4M3 as the Open Compute Project defines it. It has no infinity.
struct Fp8Ocp {
  u8 bits;
  static constexpr float kMax = 448.0f;
};
// E4M3 as gfx942 has it: the bias is one higher, and the code of negative zero is the only NaN.
struct Fp8Fnuz {
  u8 bits;
  static constexpr float kMax = 240.0f;
};

// The FP8 of the architecture that is being compiled for.
#if defined(__gfx942__)
using Fp8 = Fp8Fnuz;
#else
using Fp8 = Fp8Ocp;
#endif

#if defined(__CUDACC__)
TS_INLINE u32 float_bits(float value) { return __float_as_uint(value); }
TS_INLINE float bits_float(u32 bits) { return __uint_as_float(bits); }
#else
TS_INLINE u32 float_bits(float value) { return __builtin_bit_cast(u32, value); }
TS_INLINE float bits_float(u32 bits) { return __builtin_bit_cast(float, bits); }
#endif

// Conversions in software. They select rather than branch, so that loops over them vectorise.
namespace soft {

constexpr u32 kSign = 0x80000000U;
constexpr u32 kInfinity = 0x7f800000U;
constexpr u32 kNan = 0x7fc00000U;

TS_INLINE u32 select(bool condition, u32 yes, u32 no) { return no ^ ((yes ^ no) & -u32{condition}); }
TS_INLINE u32 at_most(u32 value, u32 limit) { return value < limit ? value : limit; }
TS_INLINE bool is_nan(float value) { return (float_bits(value) & ~kSign) > kInfinity; }

TS_INLINE u32 shift_to_nearest_even(u32 bits, int shift) {
  return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

// The unsigned, finite part of a narrow format.
template <int MantissaBits, int Bias>
struct Magnitude {
  static constexpr int kShift = 23 - MantissaBits;
  static constexpr u32 kRebias = u32{127 - Bias} << 23;
  static constexpr u32 kSmallestNormal = kRebias + (1U << 23);
  // A float whose last place is worth the format's smallest step: adding it rounds to a subnormal.
  static constexpr u32 kAligner = kSmallestNormal + (u32{kShift} << 23);

  static TS_INLINE u32 widen(u32 code) {
    const u32 subnormal = float_bits(bits_float(kAligner + code) - bits_float(kAligner));
    return select(code < (1U << MantissaBits), subnormal, (code << kShift) + kRebias);
  }
  // Values past the format's range give codes past it too.
  static TS_INLINE u32 narrow(float value) {
    const u32 bits = float_bits(value) & ~kSign;
    const u32 subnormal = float_bits(bits_float(bits) + bits_float(kAligner)) - kAligner;
    return select(bits < kSmallestNormal, subnormal, shift_to_nearest_even(bits - kRebias, kShift));
  }
};

}  // namespace soft

// Before CUDA 12.1, only sm90 has the FP8 conversions.
#if defined(__CUDA_ARCH__) && \
    (__CUDA_ARCH__ >= 900 ||  \
     (__CUDA_ARCH__ >= 890 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201))
#define TS_CUDA_FP8
#endif
#if defined(__gfx942__) || defined(__gfx950__) || defined(__gfx1200__) || defined(__gfx1201__)
#define TS_AMD_FP8
#endif

TS_INLINE float to_float(float value) { return value; }
TS_INLINE float to_float(i8 value) { return value; }
TS_INLINE float to_float(Bf16 value) { return bits_float(u32{value.bits} << 16); }

TS_INLINE float to_float(Fp16 value) {
#if defined(__CUDA_ARCH__)
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
  return wide;
#elif defined(__HIP__)
  return static_cast<float>(__builtin_bit_cast(_Float16, value.bits));
#else
  const u32 code = value.bits & 0x7fffU;
  const u32 special = soft::select(code >= 0x7c00U, soft::kInfinity, 0);
  return bits_float(((value.bits & 0x8000U) << 16) | special | soft::Magnitude<10, 15>::widen(code));
#endif
}

TS_INLINE float to_float(Fp8Ocp value) {
#if defined(TS_CUDA_FP8)
  u32 pair;
  asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(pair) : "h"(u16{value.bits}));
  return to_float(Fp16{static_cast<u16>(pair)});
#elif defined(TS_AMD_FP8) && !defined(__gfx942__)
  return __builtin_amdgcn_cvt_f32_fp8(value.bits, 0);
#else
  const u32 code = value.bits & 0x7fU;
  const u32 magnitude = soft::select(code == 0x7fU, soft::kNan, soft::Magnitude<3, 7>::widen(code));
  return bits_float(((value.bits & 0x80U) << 24) | magnitude);
#endif
}

TS_INLINE float to_float(Fp8Fnuz value) {
#if defined(__gfx942__)
  return __builtin_amdgcn_cvt_f32_fp8(value.bits, 0);
#else
  const u32 number = ((value.bits & 0x80U) << 24) | soft::Magnitude<3, 8>::widen(value.bits & 0x7fU);
  return bits_float(soft::select(value.bits == 0x80U, soft::kNan, number));
#endif
}

// Rounds to nearest, ties to even. The 16-bit types overflow to infinity. FP8 saturates and keeps NaN; i8
// saturates to [-128, 127] and turns NaN into 0.
template <typename Element>
TS_INLINE Element from_float(float value);

template <>
TS_INLINE float from_float<float>(float value) {
  return value;
}

template <>
TS_INLINE Bf16 from_float<Bf16>(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  u16 bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return {bits};
#else
  const u32 rounded = soft::shift_to_nearest_even(float_bits(value), 16);
  return {static_cast<u16>(soft::select(soft::is_nan(value), 0x7fffU, rounded))};
#endif
}

template <>
TS_INLINE Fp16 from_float<Fp16>(float value) {
#if defined(__CUDA_ARCH__)
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return {bits};
#elif defined(__HIP__)
  return {__builtin_bit_cast(u16, static_cast<_Float16>(value))};
#else
  const u32 code = soft::at_most(soft::Magnitude<10, 15>::narrow(value), 0x7c00U);
  const u32 sign = (float_bits(value) & soft::kSign) >> 16;
  return {static_cast<u16>(soft::select(soft::is_nan(value), 0x7fffU, sign | code))};
#endif
}

#if defined(TS_AMD_FP8)
// The instruction turns an overflow into NaN, so the value is clamped first.
TS_INLINE u8 amd_fp8_bits(float value) {
  const float clamped = soft::is_nan(value) ? value : __builtin_amdgcn_fmed3f(value, Fp8::kMax, -Fp8::kMax);
  return static_cast<u8>(__builtin_amdgcn_cvt_pk_fp8_f32(clamped, clamped, 0, false));
}
#endif

template <>
TS_INLINE Fp8Ocp from_float<Fp8Ocp>(float value) {
#if defined(TS_CUDA_FP8)
  u16 pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(value));
  return {static_cast<u8>(pair)};
#elif defined(TS_AMD_FP8) && !defined(__gfx942__)
  return {amd_fp8_bits(value)};
#else
  const u32 code = soft::at_most(soft::Magnitude<3, 7>::narrow(value), 0x7eU);
  const u32 sign = (float_bits(value) & soft::kSign) >> 24;
  return {static_cast<u8>(soft::select(soft::is_nan(value), 0x7fU, sign | code))};
#endif
}

template <>
TS_INLINE Fp8Fnuz from_float<Fp8Fnuz>(float value) {
#if defined(__gfx942__)
  return {amd_fp8_bits(value)};
#else
  const u32 code = soft::at_most(soft::Magnitude<3, 8>::narrow(value), 0x7fU);
  const u32 sign = soft::select(code == 0, 0, (float_bits(value) & soft::kSign) >> 24);
  return {static_cast<u8>(soft::select(soft::is_nan(value), 0x80U, sign | code))};
#endif
}

template <>
TS_INLINE i8 from_float<i8>(float value) {
#if defined(__CUDA_ARCH__)
  i32 rounded;
  asm("cvt.rni.sat.s8.f32 %0, %1;" : "=r"(rounded) : "f"(value));
  return static_cast<i8>(rounded);
#else
  if (soft::is_nan(value)) return 0;
  const float raised = value < -128.0f ? -128.0f : value;
  return static_cast<i8>(__builtin_rintf(raised > 127.0f ? 127.0f : raised));
#endif
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
// from_float for two 16-bit elements, in one instruction. `low` lands in the lower half of the word.
template <typename Element>
TS_INLINE u32 from_float_pair(float low, float high) {
  static_assert(kIsSame<Element, Fp16> || kIsSame<Element, Bf16>);
  u32 pair;
  if constexpr (kIsSame<Element, Fp16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}
#endif

}  // namespace tilesweep
