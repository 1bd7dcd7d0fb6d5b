// 4-bit test data, as a function of position.
//
// The exact data has every code and zero point. Its weights are small multiples of one unit in each row, so
// FP32 adds them exactly in any order. They are equal at k and K - 1 - k, where A is opposite, but for a few
// pairs in each row. So sums stay small, and one wrong code, scale or zero point shows even in bf16.
#pragma once

#include "kernels/harness/fill.h"

namespace tilesweep::harness {

// Random bits for one row of W and for one of its groups.
struct GroupBits {
  u32 row, group;
};

TS_INLINE float small_integer(u32 bits) { return static_cast<float>(1 + (bits >> 4) % 8); }

// Outside the exact data, the scales keep every weight below 1.
template <typename Input>
TS_INLINE u32 int4_scale(const FillFourBit& job, GroupBits bits) {
  const float sign = job.pattern == Pattern::positive ? 1.0f : sign_from(bits.group);
  const float size =
      job.pattern == Pattern::exact_w ? small_integer(bits.group) : (1 + unit_from(bits.group)) / 32;
  return from_float<Input>(sign * size).bits;
}

TS_INLINE u32 mxfp4_scale(const FillFourBit& job, GroupBits bits) {
  const u32 one = four_bit::kE8m0Bias + job.exponent;
  if (job.pattern == Pattern::exact_w) return one - 1 + bits.row % 7 + bits.group % 4;
  return one - 3 - bits.row % 2 - (bits.group % 4 == 0 ? (bits.group >> 2) % 16 : 0);
}

// The rows' scales spread over all of E4M3, and their global scales make up for that.
TS_INLINE u32 nvfp4_scale(const FillFourBit& job, GroupBits bits) {
  if (job.pattern == Pattern::exact_w) return from_float<Fp8Ocp>(small_integer(bits.group)).bits;
  return soft::at_most(bits.row % 15 * 8 + bits.group % 16, 0x7e);
}

TS_INLINE float global_scale(const FillFourBit& job, u32 row_bits) {
  if (job.pattern == Pattern::exact_w) return four_bit::e8m0(four_bit::kE8m0Bias - 1 + row_bits % 3);
  return (1 + unit_from(row_bits)) / 12 * four_bit::e8m0(four_bit::kE8m0Bias + 5 - row_bits % 15);
}

TS_INLINE u32 code_for(const FillFourBit& job, u32 row_bits, u32 column) {
  if (job.pattern == Pattern::exact_w) {
    const Pair pair = pair_of(column, 0, job.weights.k);
    if ((pair.first + (row_bits >> 2)) % pair.live_every != 0) column = pair.first;
  }
  const u32 code = scramble(row_bits + column) % 16;
  if (job.pattern != Pattern::positive) return code;
  return job.weights.layout.format == four_bit::Format::int4 ? code | 8 : code & 7;
}

// Makes the part of a group that starts at `first` and is at most `count` long.
template <typename Input>
TS_INLINE void fill_codes(const FillFourBit& job, i64 row, u32 first, u32 count) {
  using four_bit::Format;
  const four_bit::Weights& w = job.weights;
  const Format format = w.layout.format;
  const u32 group = first / static_cast<u32>(w.group);
  const u32 groups = static_cast<u32>(w.row_groups());
  const u32 row_bits = scramble(static_cast<u32>(row) ^ scramble(1 + static_cast<u32>(job.pattern)));
  const u32 like = job.pattern == Pattern::exact_w ? pair_of(group, 0, groups).first : group;
  const GroupBits bits{row_bits, scramble(~row_bits + like)};

  const u32 scale = format == Format::int4    ? int4_scale<Input>(job, bits)
                    : format == Format::mxfp4 ? mxfp4_scale(job, bits)
                                              : nvfp4_scale(job, bits);
  const u32 stored_zero = scramble(bits.group) % (job.pattern == Pattern::positive ? 8 : 16);
  const u32 zero = w.layout.zero_points ? stored_zero : four_bit::kDefaultZero;
  if (first == group * w.group) {
    if (format == Format::int4) static_cast<u16*>(w.scales)[row * groups + group] = scale;
    if (format != Format::int4) static_cast<u8*>(w.scales)[row * groups + group] = scale;
    if (w.layout.zero_points) w.zeros[row * groups + group] = zero;
  }
  if (first == 0 && format == Format::nvfp4)
    const_cast<float*>(w.global_scales)[row] = global_scale(job, row_bits);

  const float factor = four_bit::scale_value<Input>(format, scale);
  for (u32 column = first; column < first + count && column < w.k; ++column) {
    const u32 code = code_for(job, row_bits, column);
    w.codes[row * w.k + column] = code;
    static_cast<Input*>(job.values.data)[row * job.values.stride + column] =
        from_float<Input>(four_bit::weight(format, code, factor, zero));
  }
}

TS_INLINE void run(const FillFourBit& job) {
#if defined(HARNESS_ON_GPU)
  constexpr u32 kRun = 4;  // Longer ones would scatter a warp's stores.
#else
  constexpr u32 kRun = 16;
#endif
  for_each_cell(job.values.rows, (job.weights.k + kRun - 1) / kRun, [&](i64 row, i64 index) {
    const u32 first = static_cast<u32>(index) * kRun;
    if (job.values.type == DType::fp16) return fill_codes<Fp16>(job, row, first, kRun);
    fill_codes<Bf16>(job, row, first, kRun);
  });
}

TS_INLINE void run(const FillRecords& job) {
  const int words = job.layout.record_bytes() / 4;
  // INT4's are from 2^-7 to 2 as bf16 and near 1 as fp16. MXFP4's are from 1/8 to 1, and NVFP4's from 1 to 4.
  const u32 fixed = job.layout.format == four_bit::Format::int4    ? 0x3c003c00U
                    : job.layout.format == four_bit::Format::mxfp4 ? 0x7c7c7c7cU
                                                                   : 0x38383838U;
  const u32 varied = job.layout.format == four_bit::Format::int4    ? 0x03ff03ffU
                     : job.layout.format == four_bit::Format::mxfp4 ? 0x03030303U
                                                                    : 0x0f0f0f0fU;
  for_each_cell(job.records, words, [&](i64 record, i64 word) {
    const u32 bits = scramble(static_cast<u32>(record * words + word));
    job.words[record * words + word] = 4 * word < four_bit::kCodeBytes        ? bits
                                       : 4 * word < job.layout.zeros_offset() ? fixed + (bits & varied)
                                                                              : bits & 0x0f0f0f0fU;
  });
}

}  // namespace tilesweep::harness
