// The library makes these two structs at every launch, so they stay plain.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/epilogue/activation.h"
#include "problem/dtype.h"

namespace tilesweep {

// Everything about a call but its addresses. A launch plan is made for one Call. An operation leaves the
// members that it has no use for as they are.
struct Call {
  std::int64_t m = 0;  // All rows of A, in a grouped call too.
  std::int64_t n = 1;
  std::int64_t k = 0;
  std::int64_t groups = 1;
  std::int64_t lda = 0;  // Row strides in elements. The groups of W follow each other, N rows apart.
  std::int64_t ldw = 0;
  std::int64_t ldd = 0;
  DType dtype = DType::bf16;     // The key's. The bias has this type too.
  DType quantized = DType::fp8;  // A quantisation's output.
  bool bias = false;
  bool a_scale_per_row = true;  // Otherwise a product with row scales has one scale for the whole operand.
  bool w_scale_per_row = true;
  bool inputs_aligned = true;  // A and W start at multiples of 16 bytes.
  bool output_aligned = true;
  bool bias_aligned = true;
  bool zero_points = false;     // Of 4-bit weights.
  std::int32_t group_size = 0;  // How many elements of a row share a scale, or 0 for all of them.
  // With one, the first N / 2 rows of each W are gates and the rest are ups, and D has N / 2 columns.
  Activation activation = Activation::none;
  // Above 0 in both products of an MoE layer, whose M is its tokens times this. The gated one has a row of A
  // for each token, and gathers them through Operands::a_rows.
  std::int32_t top_k = 0;
  // The key's fields that have no member above, in the order in which the operation lists them. A word is
  // held as its position among the field's choices.
  std::array<std::int32_t, 5> own_fields = {};

  constexpr bool gated() const { return activation != Activation::none; }
  constexpr bool gathered() const { return top_k > 0 && gated(); }
  // M over the M of the call's Problem.
  constexpr std::int64_t rows_per_m() const { return top_k > 0 ? top_k : groups; }
  constexpr std::int64_t output_columns() const { return gated() ? n / 2 : n; }

  auto operator<=>(const Call&) const = default;
};

// Device addresses. Operation::operands says which of them a call has.
struct Operands {
  const void* a = nullptr;
  const void* w = nullptr;
  void* d = nullptr;
  const void* bias = nullptr;
  const float* a_scale = nullptr;
  const float* w_scale = nullptr;
  float* d_scale = nullptr;
  const void* residual = nullptr;  // These three are a norm's. The residuals' row stride is Call::ldw.
  void* new_residual = nullptr;
  float epsilon = 1e-6F;
  const std::int32_t* offsets = nullptr;  // Each group's end row. Rows past the last one are not written.
  void* workspace = nullptr;  // Of Plan::workspace_bytes, with any contents, at a multiple of 256 bytes.
  const std::int32_t* a_rows = nullptr;  // For each row of D that is written, its row of A and of A's scales.
  // No kernel that may still be running writes W or the offsets, so they may be read before it has finished.
  bool constant_weights = false;
};

}  // namespace tilesweep
