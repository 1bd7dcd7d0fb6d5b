// The families of products.
#pragma once

#include <array>

#include "families/family.h"
#include "families/gemm/format.h"

namespace tilesweep {

inline constexpr std::string_view kGemmA16W16 = "GEMM-A16W16";
inline constexpr std::string_view kGemmA8W8 = "GEMM-A8W8";
inline constexpr std::string_view kGemmA8W8Blockscale = "GEMM-A8W8_BLOCKSCALE";
inline constexpr std::string_view kGroupedGemmA16W16 = "GROUPED_GEMM-A16W16";
inline constexpr std::string_view kGroupedGemmA8W8Blockscale = "GROUPED_GEMM-A8W8_BLOCKSCALE";

inline constexpr std::array<std::pair<std::string_view, GemmFormat>, 12> kGemmFormats{{
    {kGemmA16W16, {}},
    {kGemmA8W8, kRowScaledFp8},
    {kGemmA8W8Blockscale, kBlockScaledFp8},
    {kGroupedGemmA16W16, in_groups({})},
    {kGroupedGemmA8W8Blockscale, in_groups(kBlockScaledFp8)},
    {"GROUPED_GEMM-A8W8", in_groups(kRowScaledFp8)},
    {"GEMM-A16W4", kInt4},
    {"GEMM-A16WFP4", kMxfp4},
    {"GEMM-A16WNVFP4", kNvfp4},
    {"GROUPED_GEMM-A16W4", in_groups(kInt4)},
    {"GROUPED_GEMM-A16WFP4", in_groups(kMxfp4)},
    {"GROUPED_GEMM-A16WNVFP4", in_groups(kNvfp4)},
}};

// In the order of kGemmFormats.
const std::vector<Family>& gemm_families();

// Absent unless it is one of those.
std::optional<GemmFormat> gemm_format(const Family& family);

}  // namespace tilesweep
