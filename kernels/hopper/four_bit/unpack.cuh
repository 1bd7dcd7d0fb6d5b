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

// (bits & mask) | other. The compiler would take two instructions for two constants.
TS_INLINE u32 and_or(u32 bits, u32 mask, u32 other) {
  u32 result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(bits), "r"(mask), "r"(other));
  return result;
}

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

  // The weights come out divided by UnpackingMma::kAccumulatorScale.
  TS_INLINE void unpack(int step, RowFragment& fragment) const {
    const u32 word = step == 0 ? codes_.x : step == 1 ? codes_.y : step == 2 ? codes_.z : codes_.w;
    const int group = step * kSliceGroups / kSliceSteps;
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const u32 values = kInt4 ? less_zero(word >> 4 * j, group, j % 2) : e2m1_pair(word, j);
      fragment.pairs[j] = multiply_pairs(values, scale(group, j % 2));
    }
  }

 private:
  using ScalePair = Conditional<kInt4, u32, u16>;
  template <typename Pair>
  struct alignas(kSliceGroups * sizeof(Pair)) Pairs {
    Pair of[kSliceGroups];
  };

  static constexpr u32 kBothHalves = 0x00010001;
  static constexpr u32 kNibbles = 0xf * kBothHalves;

  // With this exponent the mantissa counts whole numbers.
  TS_INLINE u32 less_zero(u32 codes, int group, int lower) const {
    constexpr u32 kWholeNumbers = (kBf16 ? 0x4300 : 0x6400) * kBothHalves;
    const u32 zero = kZeroPoints ? __byte_perm(zeros_.of[group], kWholeNumbers, lower ? 0x5151 : 0x5050)
                                 : kWholeNumbers + four_bit::kDefaultZero * kBothHalves;
    return subtract_pairs(and_or(codes, kNibbles, kWholeNumbers), zero);
  }

  // Moves each code's sign to the top, and its other three bits around the lowest bit of the exponent. That
  // gives its value over 2^126 in bf16, and over 2^14 in fp16, where MXFP4's scales have no room to undo it.
  static TS_INLINE u32 e2m1_pair(u32 word, int j) {
    constexpr u32 kSigns = 0x8000 * kBothHalves;
    if constexpr (kBf16) {
      const int shift = 4 * (j % 2);
      const u32 codes = (j < 2 ? word : word >> 8) & kNibbles << shift;
      return codes * ((1 << 12 | 1 << 6) >> shift) & (kSigns | 0x01c0 * kBothHalves);
    } else {
      constexpr u32 kTwoToThe14 = 0x7400 * kBothHalves;
      const u32 at_top = word << (12 - 4 * j);
      const u32 values = and_or(at_top, kSigns, at_top >> 3 & 0x0e00 * kBothHalves);
      return kMxfp4 ? multiply_pairs(values, kTwoToThe14) : values;
    }
  }

  // In both halves.
  TS_INLINE u32 scale(int group, int lower) const {
    if constexpr (kInt4) return __byte_perm(scales_.of[group], 0, lower ? 0x3232 : 0x1010);
    const u32 byte = scales_.of[group] >> 8 * lower & 0xff;
    if constexpr (kMxfp4 && kBf16) return (byte + 126) * (kBothHalves << 7);
    const float value = kMxfp4 ? bits_float((byte + 13) << 23)
                               : to_float(Fp8Ocp{static_cast<u8>(byte)}) * (kBf16 ? 0x1p118F : 0x1p7F);
    return from_float_pair<Gemm::Input>(value, value);
  }

  uint4 codes_;
  Pairs<ScalePair> scales_;
  Pairs<u16> zeros_{};
};

}  // namespace tilesweep::hopper
