#include "families/steps/layout.h"

#include <algorithm>
#include <bit>

#include "launch/grid_caps.h"
#include "support/arithmetic.h"

namespace tilesweep::steps {

Layout Layout::of(const Settings& settings, const Step& step, const Call& call) {
  Layout layout{.aligned = call.inputs_aligned && call.output_aligned &&
                           (call.k | call.lda | call.ldw | call.ldd) % kVectorElements == 0,
                .elements_per_thread = settings.elements_per_thread};
  const std::int64_t wanted = ceil_div(call.k, settings.elements_per_thread);
  if (step.row_reductions() == 0 || wanted <= kWarpThreads) {
    const int fewest = step.scaling == Scaling::block ? kBlockWidth / kVectorElements : 1;
    layout.block_threads = settings.warps * kWarpThreads;
    int lanes = static_cast<int>(
        std::bit_ceil<std::uint64_t>(std::clamp<std::int64_t>(wanted, fewest, layout.block_threads)));
    // At most an eighth of the threads should lie past the end of the row.
    while (lanes > kWarpThreads && 8 * (round_up(wanted, lanes) - wanted) > wanted) lanes /= 2;
    layout.team_lanes = lanes;
    layout.blocks_in_row = ceil_div(wanted, lanes);
    return layout;
  }
  // Inputs may take three eighths of a multiprocessor's registers. The rest is for addresses and results.
  constexpr int kBlockDataRegisters = 24576;
  const std::int64_t most =
      std::min<std::int64_t>(kMaxBlockThreads, kBlockDataRegisters / layout.data_registers(step) / 128 * 128);
  layout.blocks_in_row = layout.cluster_blocks = settings.ctas_per_row;
  const std::int64_t in_block = ceil_div(wanted, layout.cluster_blocks);
  layout.passes = ceil_div(in_block, most);
  layout.block_threads = layout.team_lanes =
      static_cast<int>(round_up(ceil_div(in_block, layout.passes), kWarpThreads));
  return layout;
}

// An element that is loaded alone takes a whole register.
int Layout::data_registers(const Step& step) const {
  return elements_per_thread * step.bytes_read() / (aligned ? 4 : 2);
}

Geometry Layout::geometry(const Call& call, const DeviceInfo& device) const {
  const std::int64_t y =
      cap_grid_y(ceil_div(call.m, block_rows()), block_threads, blocks_in_row, {.backend = device.backend});
  return {.grid = {blocks_in_row, y}, .block = {block_threads}, .cluster = {cluster_blocks}};
}

}  // namespace tilesweep::steps
