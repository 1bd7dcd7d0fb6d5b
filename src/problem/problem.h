#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace tilesweep {

enum class DType : std::uint8_t { bf16, fp16, fp32, fp8, int8 };

std::string_view dtype_name(DType dtype);
int dtype_bytes(DType dtype);
// The inverse of dtype_name. Throws UsageError.
DType parse_dtype(std::string_view name);

inline constexpr std::string_view kGemmA16W16 = "GEMM-A16W16";
inline constexpr std::string_view kGemmA8W8 = "GEMM-A8W8";
inline constexpr std::string_view kGemmA8W8Blockscale = "GEMM-A8W8_BLOCKSCALE";
inline constexpr std::string_view kGroupedGemmA16W16 = "GROUPED_GEMM-A16W16";
inline constexpr std::string_view kGroupedGemmA8W8Blockscale = "GROUPED_GEMM-A8W8_BLOCKSCALE";
inline constexpr std::string_view kQuantRowwise = "QUANT_ROWWISE";

// The largest M, N or K.
inline constexpr std::int64_t kMaxExtent = (std::int64_t{1} << 31) - 1024;
// The width of a block that shares one scale.
inline constexpr int kScaleBlock = 128;

// One thing to tune: D[M,N] = A[M,K] * W[N,K]^T (+ bias[N]).
//
// In a grouped family `m` is the mean number of rows in a group. QUANT_ROWWISE quantises an M x K matrix, and
// its `n` is 1 for a scale per row or kScaleBlock for a scale per 1x128.
struct Problem {
  std::string family{kGemmA16W16};
  DType dtype = DType::bf16;  // The type that is not 8-bit: an FP8 GEMM's output, a quantisation's input.
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::int64_t groups = 1;
  bool bias = false;

  auto operator<=>(const Problem&) const = default;
};

// "16x4096x4096", or "32 groups of 16x4096x4096".
std::string shape_text(const Problem& problem);

inline Problem with_m(Problem problem, std::int64_t m) {
  problem.m = m;
  return problem;
}

}  // namespace tilesweep
