#pragma once

#include <cstdint>

#include "problem/problem.h"

namespace tilesweep {

enum class Scaling : std::uint8_t {
  none,
  row,    // FP32 scales a_scale[M] and w_scale[N], or one for a whole operand.
  block,  // FP32 scales a_scale[M, ceil(K/128)] and w_scale[groups, ceil(N/128), ceil(K/128)].
};

// What a family computes. It decides the operands and the reference that results are checked against.
struct Operation {
  bool quantize = false;  // Otherwise a GEMM, whose inputs are FP8 exactly when they are scaled.
  Scaling scaling = Scaling::none;
  bool grouped = false;

  bool operator==(const Operation&) const = default;
};

// Everything about a call but its addresses. A launch plan is made for one Call.
struct Call {
  std::int64_t m = 0;  // All rows of A, in a grouped call too.
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t groups = 1;
  std::int64_t lda = 0;  // Row strides in elements. The groups of W follow each other, N rows apart.
  std::int64_t ldw = 0;
  std::int64_t ldd = 0;
  DType dtype = DType::bf16;     // As in Problem. The bias has this type too.
  DType quantized = DType::fp8;  // A quantisation's output.
  bool bias = false;
  bool a_scale_per_row = true;  // For Scaling::row.
  bool w_scale_per_row = true;
  bool inputs_aligned = true;  // A and W start at multiples of 16 bytes.
  bool output_aligned = true;
  bool bias_aligned = true;

  auto operator<=>(const Call&) const = default;
};

// Device addresses. A quantisation reads `a` and writes `d` and `d_scale` (M, or M x ceil(K/128), floats).
struct Operands {
  const void* a = nullptr;
  const void* w = nullptr;
  void* d = nullptr;
  const void* bias = nullptr;
  const float* a_scale = nullptr;
  const float* w_scale = nullptr;
  float* d_scale = nullptr;
  const std::int32_t* offsets = nullptr;  // Each group's end row. Rows past the last one are not written.
  void* workspace = nullptr;  // Of Plan::workspace_bytes, with any contents, at a multiple of 256 bytes.
};

// The call with dense, aligned operands that a problem stands for.
inline Call dense_call(const Problem& problem, const Operation& operation) {
  return {.m = problem.m * problem.groups,
          .n = problem.n,
          .k = problem.k,
          .groups = problem.groups,
          .lda = problem.k,
          .ldw = problem.k,
          .ldd = operation.quantize ? problem.k : problem.n,
          .dtype = problem.dtype,
          .bias = problem.bias};
}

inline DType input_dtype(const Call& call, const Operation& operation) {
  return operation.scaling == Scaling::none ? call.dtype : DType::fp8;
}

}  // namespace tilesweep
