#pragma once

#include <optional>

#include "families/call.h"
#include "kernels/common/four_bit.h"
#include "problem/problem.h"

namespace tilesweep {

// The width of a block that shares one scale.
inline constexpr int kScaleBlock = 128;

// How the operands of D[M,N] = A[M,K] * W[N,K]^T (+ bias[N]) are stored.
struct GemmFormat {
  std::optional<DType> input = {};  // Of A and W. Absent if it is the output's 16- or 32-bit type.
  std::optional<DType> scale = {};  // Absent if there are no scales.
  // 0 for a_scale[M] and w_scale[N], or one scale for a whole operand. Otherwise they are
  // a_scale[M, ceil(K/block)] and w_scale[groups, ceil(N/block), ceil(K/block)].
  int scale_block = 0;
  bool grouped = false;
  // W is then packed with its scales, at a multiple of 16 bytes, and `ldw` means nothing. A has the output's
  // type. The FP4 formats have w_scale[groups, N].
  four_bit::Format packed = four_bit::Format::none;

  constexpr bool is_four_bit() const { return packed != four_bit::Format::none; }
  constexpr four_bit::Layout packed_layout(const Call& call) const {
    using enum four_bit::Format;
    if (packed != int4) return {packed, packed == mxfp4 ? 32 : 16};
    const bool is_short = call.group_size > 0 && call.group_size < four_bit::kRecordK;
    return {packed, is_short ? call.group_size : four_bit::kRecordK, call.zero_points};
  }
  constexpr DType input_dtype(const Call& call) const { return input.value_or(call.dtype); }
  // For the bundled kernels, whose outputs have 16 bits.
  constexpr int input_bytes() const { return input ? dtype_bits(*input) / 8 : 2; }
  constexpr bool is_fp8() const { return input == DType::fp8; }
  constexpr bool row_scaled() const { return scale && scale_block == 0; }
  constexpr bool block_scaled() const { return scale_block != 0; }

  bool operator==(const GemmFormat&) const = default;
};

inline constexpr GemmFormat kRowScaledFp8{DType::fp8, DType::fp32};
inline constexpr GemmFormat kBlockScaledFp8{DType::fp8, DType::fp32, kScaleBlock};

inline constexpr GemmFormat kInt4{.packed = four_bit::Format::int4};
inline constexpr GemmFormat kMxfp4{.packed = four_bit::Format::mxfp4};
inline constexpr GemmFormat kNvfp4{.packed = four_bit::Format::nvfp4};

constexpr GemmFormat in_groups(GemmFormat format) {
  format.grouped = true;
  return format;
}

}  // namespace tilesweep
