// Turns one lane's 4-bit codes into the 16-bit A operands of its MMAs, two weights to an instruction.
#pragma once

#include "kernels/hopper/config.cuh"

namespace tilesweep::hopper {

constexpr four_bit::Layout kPacked = Gemm::packed();
constexpr bool kInt4 = kPacked.format == four_bit::Format::int4;
constexpr bool kMxfp4 = kPacked.format == four_bit::Format::mxfp4;
constexpr bool kZeroPoints = kPacked.zero_points;
constexpr int kGroup = kPacked.group;
constexpr int kSliceGroups = kGroup < kSliceK ? kSliceK / kGroup : 1;
constexpr bool kBf16 = kIsSame<Gemm::Input, Bf16>;

TS_INLINE u32 multiply_pairs(u32 a, u32 b) {
  u32 product;
  if constexpr (kBf16) asm("mul.rn.bf16x2 %0, %1, %2;" : "=r"(product) : "r"(a), "r"(b));
  if constexpr (!kBf16) asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(product) : "r"(a), "r"(b));
  return product;
}

TS_INLINE u32 subtract_pairs(u32 a, u32 b) {
  u32 difference;
  if constexpr (kBf16) asm("sub.rn.bf16x2 %0, %1, %2;" : "=r"(difference) : "r"(a), "r"(b));
  if constexpr (!kBf16) asm("sub.rn.f16x2 %0, %1, %2;" : "=r"(difference) : "r"(a), "r"(b));
  return difference;
}

TS_INLINE u32 fma_bf16_pairs(u32 a, u32 b, u32 c) {
  u32 result;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  return result;
}

// One half of a pair, in both halves. In this form it becomes an operand's modifier, and costs nothing.
TS_INLINE u32 broadcast(u32 pair, int half) {
  u16 halves[2];
  asm("mov.b32 {%0, %1}, %2;" : "=h"(halves[0]), "=h"(halves[1]) : "r"(pair));
  asm("mov.b32 %0, {%1, %1};" : "=r"(pair) : "h"(halves[half]));
  return pair;
}

// (bits & mask) | other. The compiler would take two instructions for two constants.
TS_INLINE u32 and_or(u32 bits, u32 mask, u32 other) {
  u32 result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(bits), "r"(mask), "r"(other));
  return result;
}

constexpr u32 kBothHalves = 0x00010001;
constexpr u32 kSigns = 0x8000 * kBothHalves;

// The bits of a power of two.
TS_INLINE constexpr u32 two_to(int exponent) { return kBf16 ? (127 + exponent) << 7 : (15 + exponent) << 10; }

// Weights are unpacked divided by 2 to this power, which keeps their factors within the 16-bit type's range.
constexpr int kWeightShift = kInt4 ? (kBf16 ? 48 : 0) : kMxfp4 ? (kBf16 ? 0 : -13) : kBf16 ? 8 : 7;

// One lane's part of a slice of a panel. Scales and zero points come in pairs, for its upper and its lower
// row.
class PackedSlice {
 public:
  // `record` is an offset in shared memory, and `half` says which of its two slices. What lies past K is
  // given finite weights, which the zeros of A then cancel.
  TS_INLINE PackedSlice(int record, int half, bool within_k) {
    constexpr four_bit::Layout kLayout = Gemm::packed();
    const int index = kLayout.scale_index(ptx::lane() / 4, half * kSliceK);
    codes_ = ptx::shared_pointer<uint4>(record)[32 * half + ptx::lane()];
    scales_ =
        *ptx::shared_pointer<Pairs<ScalePair>>(record + four_bit::kCodeBytes + index * kLayout.scale_bytes());
    if constexpr (kZeroPoints)
      zeros_ = *ptx::shared_pointer<Pairs<u16>>(record + kLayout.zeros_offset() + index);
    if (!within_k) scales_ = {};
  }

  TS_INLINE void unpack(int step, RowFragment& fragment) const {
    const u32 word = step == 0 ? codes_.x : step == 1 ? codes_.y : step == 2 ? codes_.z : codes_.w;
    const int group = step * kSliceGroups / kSliceSteps;
    const u32 factors = this->factors(group);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const u32 factor = broadcast(factors, j % 2);
      fragment.pairs[j] = kInt4 ? int4_pair(word >> j / 2 * 8, group, j % 2, factor)
                                : multiply_pairs(fp4_pair(word, j), factor);
    }
  }

 private:
  using ScalePair = Conditional<kInt4, u32, u16>;
  template <typename Pair>
  struct alignas(kSliceGroups * sizeof(Pair)) Pairs {
    Pair of[kSliceGroups];
  };

  // The codes stay in their nibbles. In bf16 those are subnormal multiples of 2^-133 and of 2^-129. In fp16
  // they get the exponent at which they count whole numbers.
  TS_INLINE u32 int4_pair(u32 word, int group, int lower, u32 factor) const {
    const u32 exponent = kBf16 ? 0 : two_to(lower ? 6 : 10) * kBothHalves;
    const u32 unit = kBothHalves << 4 * lower;
    const u32 codes = kBf16 ? word & 15 * unit : and_or(word, 15 * unit, exponent);
    if constexpr (kBf16 && !kZeroPoints) {
      // Eight times a scale is exact, so one instruction subtracts, multiplies and rounds.
      const u32 offsets = multiply_pairs(scales_.of[group], two_to(3 - kWeightShift) * kBothHalves | kSigns);
      return fma_bf16_pairs(codes, factor, broadcast(offsets, lower));
    }
    const u32 zero = kZeroPoints ? zeros_.of[group] >> 8 * lower & 0xff : four_bit::kDefaultZero;
    return multiply_pairs(subtract_pairs(codes, zero * unit + exponent), factor);
  }

  // The codes' values over 2^126 in bf16, and over 2^14 in fp16, where MXFP4's scales have no room to undo
  // it.
  static TS_INLINE u32 fp4_pair(u32 word, int j) {
    const u32 pair = four_bit::e2m1_pair(word, j);
    if constexpr (kBf16) return pair;
    const u32 in_fp16 = pair + 7 * (pair & ~kSigns);  // The magnitudes move up by 3 bits.
    return kMxfp4 ? multiply_pairs(in_fp16, two_to(14) * kBothHalves) : in_fp16;
  }

  // What the values of the upper and the lower row are multiplied by.
  TS_INLINE u32 factors(int group) const {
    const u32 scales = scales_.of[group];
    if constexpr (kInt4 && kBf16) {
      return multiply_pairs(scales, two_to(133 - kWeightShift) | two_to(129 - kWeightShift) << 16);
    } else if constexpr (kInt4) {
      return scales;
    } else if constexpr (kMxfp4 && kBf16) {
      return (__byte_perm(scales, 0, 0x4140) + 126 * kBothHalves) << 7;
    } else if constexpr (kMxfp4) {
      return from_float_pair<Fp16>(bits_float(((scales & 0xff) - kWeightShift) << 23),
                                   bits_float(((scales >> 8) - kWeightShift) << 23));
    } else {
      u32 in_fp16;
      asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(in_fp16) : "h"(static_cast<u16>(scales)));
      if constexpr (!kBf16) return multiply_pairs(in_fp16, two_to(14 - kWeightShift) * kBothHalves);
      // With bf16's bias, fp16's exponent stands for 2^112 less.
      const u32 in_bf16 = and_or(in_fp16, kSigns, in_fp16 >> 3 & 0x0fff * kBothHalves);
      const u32 root = two_to((112 + 126 - kWeightShift) / 2) * kBothHalves;
      return multiply_pairs(multiply_pairs(in_bf16, root), root);
    }
  }

  uint4 codes_;
  Pairs<ScalePair> scales_;
  Pairs<u16> zeros_{};
};

}  // namespace tilesweep::hopper
