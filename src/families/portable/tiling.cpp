#include "families/portable/tiling.h"

#include <algorithm>

#include "support/arithmetic.h"

namespace tilesweep::portable {
namespace {

std::optional<ConfigError> check_layout(const Tiling& tiling, const GemmFormat& format,
                                        const Target& target) {
  constexpr int kMostBlocks = 16;
  const Variant variant = variant_of(tiling, format, true);
  if (variant.slices == 0 || variant.slices % tiling.warps_k != 0 || tiling.warps_k > tiling.warps) {
    return {{"BLOCK_SIZE_K", "must span 128 bytes, or a multiple, for each of the WARP_KSPLIT warps"}};
  }
  const Layout layout(variant, target.unit);
  if (layout.warps_m == 0) {
    return {{"num_warps", "over WARP_KSPLIT must share the tile's blocks of 16 x 16 evenly"}};
  }
  if (layout.blocks_m * layout.blocks_n > kMostBlocks) {
    return {{"num_warps", "gives each warp more accumulators than the registers hold"}};
  }
  // A config must also launch on rows that are not aligned.
  const int bytes =
      std::max(layout.shared_bytes, Layout(variant_of(tiling, format, false), target.unit).shared_bytes) +
      (tiling.dynamic != 0 ? kSchedulerBytes : 0);
  if (bytes <= target.shared_limit) return std::nullopt;
  return {{layout.buffers > 2 ? "num_stages" : "BLOCK_SIZE_K",
           fmt::format("needs {} bytes of shared memory with this tile; a CTA has {}", bytes,
                       target.shared_limit)}};
}

}  // namespace

const Fields<Tiling>& Tiling::fields() {
  static const Fields<Tiling> all{
      {&Tiling::block_m, {"BLOCK_SIZE_M", {8, 16, 32, 48, 64, 96, 128, 192, 256}}},
      {&Tiling::block_n, {"BLOCK_SIZE_N", {16, 32, 48, 64, 96, 128, 192, 256}}},
      {&Tiling::block_k, {"BLOCK_SIZE_K", {64, 128, 256, 512}}},
      {&Tiling::stages, {"num_stages", {2, 3, 4, 6, 8}}},
      {&Tiling::warps, {"num_warps", {4, 8}}},
      {&Tiling::warps_k, {"WARP_KSPLIT", {1, 2, 4}}},
      {&Tiling::splits, {"NUM_KSPLIT", {1, 2, 3, 4, 5, 6, 7, kMaxSplits}}},
      {&Tiling::group_size_m, {"GROUP_SIZE_M", {1, 2, 4, 8, 16, 32}}},
      {&Tiling::dynamic, Parameter::choice("SCHEDULER", {"static", "dynamic"})},
  };
  return all;
}

bool rows_aligned(const GemmFormat& format, const Call& call) {
  const std::int64_t ldw = format.is_four_bit() ? 0 : call.ldw;
  return call.inputs_aligned && (call.lda | ldw | call.k) * format.input_bytes() % kChunkBytes == 0;
}

Variant variant_of(const Tiling& tiling, const GemmFormat& format, bool aligned) {
  return {.block_m = tiling.block_m,
          .block_n = tiling.block_n,
          .slices = tiling.block_k * format.input_bytes() / kSliceBytes,
          .stages = tiling.stages,
          .warps = tiling.warps,
          .warps_k = tiling.warps_k,
          .fp8 = format.is_fp8(),
          .block_scaled = format.block_scaled(),
          .aligned = aligned,
          .packed_registers = packed_registers(format.packed)};
}

std::optional<ConfigError> check_tiling(const Tiling& tiling, const GemmFormat& format,
                                        const Target& target) {
  if (tiling.splits > 1 && !target.clusters) {
    return {{"NUM_KSPLIT", "must be 1 on a GPU without clusters; use WARP_KSPLIT"}};
  }
  if (tiling.dynamic != 0 && (!target.launch_control || format.grouped)) {
    return {{"SCHEDULER", "must be \"static\" before sm100, on AMD and in a grouped family"}};
  }
  return check_layout(tiling, format, target);
}

Partition::Partition(const Tiling& tiling, const Call& call)
    : tiles_m(ceil_div(call.m, tiling.block_m) + call.groups - 1),
      tiles_n(ceil_div(call.n, tiling.block_n)),
      k_tiles(static_cast<int>(ceil_div(call.k, tiling.block_k))),
      splits(std::min(tiling.splits, k_tiles)) {}

}  // namespace tilesweep::portable
