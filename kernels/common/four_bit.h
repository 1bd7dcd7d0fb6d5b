// The 4-bit formats of W: what their codes mean, and the one packed layout that every kernel and config
// reads. This file compiles as host code and as device code.
//
// A panel is 16 rows of W. A record is 128 columns of a panel: its codes, then its scales, then its zero
// points if it has any. The records of a panel follow each other, and so do the panels. Each matrix of a
// grouped W starts a new panel. Rows past N and columns past K are padding, whose weights are zero.
//
// Each 32-bit word of codes is what one lane gives to a 16x16 MMA as its A operand, so that it is unpacked in
// registers with no shuffle.
#pragma once

#include "kernels/common/element.h"

namespace tilesweep::four_bit {

enum class Format : u8 {
  none,
  int4,  // (code - zero) * scale. The scale has the activations' type, and the zero point is 8 unless stored.
  mxfp4,  // e2m1(code) * 2^(scale - 127) * row scale
  nvfp4,  // e2m1(code) * e4m3(scale) * row scale
};

// The FP4 formats also have an FP32 scale for each row, which the epilogue applies. In NVFP4 it is the global
// scale. In MXFP4 it is the row's largest scale, which packing divides out, so that the stored scales are at
// most 1 and the weights fit fp16 whatever their size.
TS_INLINE constexpr bool has_row_scales(Format format) {
  return format == Format::mxfp4 || format == Format::nvfp4;
}

constexpr int kPanelRows = 16;
constexpr int kRecordK = 128;
constexpr int kCodeBytes = kPanelRows * kRecordK / 2;
constexpr int kDefaultZero = 8;
constexpr int kE8m0Bias = 127;
constexpr int kE8m0Nan = 255;

// 0, 0.5, 1, 1.5, 2, 3, 4 and 6, and then the same with a minus sign.
TS_INLINE float e2m1(u32 code) {
  return bits_float((code & 8) << 28 | soft::Magnitude<1, 1>::widen(code & 7));
}

// 2^(byte - 127), of which the least is subnormal.
TS_INLINE float e8m0(u32 byte) {
  return bits_float(
      soft::select(byte == kE8m0Nan, soft::kNan, soft::select(byte == 0, 1U << 22, byte << 23)));
}

// What the bits of a scale stand for. `Input` is the activations' type.
template <typename Input>
TS_INLINE float scale_value(Format format, u32 bits) {
  if (format == Format::int4) return to_float(Input{static_cast<u16>(bits)});
  return format == Format::mxfp4 ? e8m0(bits) : to_float(Fp8Ocp{static_cast<u8>(bits)});
}

// A weight before its row's scale, exactly. Kernels multiply by this rounded to the activations' type, which
// changes only INT4's.
TS_INLINE float weight(Format format, u32 code, float scale, u32 zero) {
  if (format != Format::int4) return e2m1(code) * scale;
  return static_cast<float>(static_cast<int>(code) - static_cast<int>(zero)) * scale;
}

struct Layout {
  Format format = Format::none;
  int group = kRecordK;  // The columns that share a scale. A longer group's scale is repeated in each record.
  bool zero_points = false;

  TS_INLINE constexpr bool operator==(const Layout& other) const {
    return format == other.format && group == other.group && zero_points == other.zero_points;
  }

  TS_INLINE constexpr int groups() const { return kRecordK / group; }
  TS_INLINE constexpr int scale_bytes() const { return format == Format::int4 ? 2 : 1; }
  TS_INLINE constexpr int zeros_offset() const { return kCodeBytes + kPanelRows * groups() * scale_bytes(); }
  // A multiple of 16.
  TS_INLINE constexpr int record_bytes() const {
    return zeros_offset() + (zero_points ? kPanelRows * groups() : 0);
  }
  TS_INLINE constexpr i64 panel_bytes(i64 k) const { return (k + kRecordK - 1) / kRecordK * record_bytes(); }
  TS_INLINE constexpr i64 matrix_bytes(i64 n, i64 k) const {
    return (n + kPanelRows - 1) / kPanelRows * panel_bytes(k);
  }

  // Where the scale or the zero point of a record's element is, among the record's. Rows r and r + 8 are one
  // lane's, and lie side by side.
  TS_INLINE constexpr int scale_index(int row, int column) const {
    return (row % 8 * groups() + column / group) * 2 + row / 8;
  }
};

// The position of an element's code among its record's, of which each word has 8. A lane's four words for 64
// columns lie together. In a word, codes j and 4 + j are the two halves of the MMA's register j.
TS_INLINE constexpr int code_index(int row, int column) {
  const int lane = row % 8 * 4 + column % 8 / 2;
  const int word = (column / 64 * 32 + lane) * 4 + column % 64 / 16;
  return word * 8 + column % 2 * 4 + column % 16 / 8 * 2 + row / 8;
}

// INT4's codes are the word's nibbles. FP4's bits are scattered, so that a rotation or a multiplication moves
// a register's two codes to where bf16 has its sign and the bits around the lowest of its exponent.
constexpr u32 kE2m1InBf16 = 0x81c081c0;

// Register j of a word of FP4, as two bf16 that are the codes' values over 2^126.
TS_INLINE constexpr u32 e2m1_pair(u32 word, int j) {
  if (j == 0) return word & kE2m1InBf16;
  if (j == 3) return (word & 0x001b001b) * 0x1084 & kE2m1InBf16;
  return (word >> 3 * j | word << (32 - 3 * j)) & kE2m1InBf16;
}

TS_INLINE constexpr u32 code_in(Format format, u32 word, int position) {
  if (format == Format::int4) return word >> 4 * position & 15;
  const u32 half = e2m1_pair(word, position % 4) >> position / 4 * 16;
  return (half >> 12 & 8) | (half >> 6 & 7);
}

// The word that has only this code.
TS_INLINE constexpr u32 word_with(Format format, u32 code, int position) {
  if (format == Format::int4) return code << 4 * position;
  const int j = position % 4;
  if (j == 3) return ((code & 8) | (code & 1) << 4 | (code >> 1 & 3)) << position / 4 * 16;
  const u32 pair = ((code & 8) << 12 | (code & 7) << 6) << position / 4 * 16;
  return j == 0 ? pair : pair << 3 * j | pair >> (32 - 3 * j);
}

}  // namespace tilesweep::four_bit
