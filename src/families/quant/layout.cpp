#include "families/quant/layout.h"

#include <algorithm>
#include <bit>

#include "families/quant/quant_kernel.h"
#include "support/arithmetic.h"

namespace tilesweep::quant {
namespace {

constexpr int kWarpThreads = 32;
constexpr int kVectorElements = 8;

int input_bytes(const Call& call) { return dtype_bits(call.dtype) / 8; }

bool moves_whole_vectors(const Call& call) {
  return call.inputs_aligned && call.output_aligned && call.k % kVectorElements == 0 &&
         call.lda * input_bytes(call) % 16 == 0 && call.ldd % kVectorElements == 0;
}

// An element that is loaded alone takes a whole register.
int data_registers(const Settings& settings, const Call& call) {
  return settings.elements_per_thread * (moves_whole_vectors(call) ? input_bytes(call) : 4) / 4;
}

// The most teams along a row for which at most an eighth of them have no segment.
int teams_side_by_side(int teams, std::int64_t segments) {
  while (8 * (round_up(segments, teams) - segments) > segments) teams /= 2;
  return teams;
}

}  // namespace

Layout layout_for(const Settings& settings, const Call& call) {
  const Arguments shape = arguments_for(call);
  const unsigned wanted = ceil_div(shape.segment_width, settings.elements_per_thread);
  Layout layout{.aligned = moves_whole_vectors(call), .teams_along_row = 1, .one_pass = true};
  if (wanted <= kWarpThreads) {
    layout.team_lanes = static_cast<int>(std::bit_ceil(wanted));
    layout.block_threads = settings.warps * kWarpThreads;
    layout.teams_along_row = teams_side_by_side(layout.block_threads / layout.team_lanes, shape.segments);
    return layout;
  }
  // Data may take a quarter of a multiprocessor's registers: that leaves room for addresses and a second
  // pass.
  constexpr int kBlockDataRegisters = 16384;
  const auto most =
      std::min<std::int64_t>(kMaxBlockThreads, kBlockDataRegisters / data_registers(settings, call));
  layout.one_pass = wanted <= most;
  layout.team_lanes = static_cast<int>(std::min<std::int64_t>(round_up(wanted, kWarpThreads), most));
  layout.block_threads = layout.team_lanes;
  return layout;
}

Geometry geometry_for(const Settings& settings, const Call& call, const DeviceInfo& device) {
  const Layout layout = layout_for(settings, call);
  const std::int64_t x = ceil_div(arguments_for(call).segments, layout.teams_along_row);
  const std::int64_t y = cap_grid_y(ceil_div(call.m, layout.block_rows()), layout.block_threads, x,
                                    {settings.cap, device.backend, device.sm_count});
  return {.grid = {x, y}, .block = {layout.block_threads}};
}

// The blocks run in waves. A wave takes one memory latency plus its arithmetic, unless bandwidth limits it.
double estimate_microseconds(const Settings& settings, const Call& call, const DeviceInfo& device) {
  constexpr double kLaunchUs = 1.0;
  constexpr double kMemoryLatencyUs = 0.7;
  constexpr double kThreadInstructionsPerUs = 128 * 1600;  // Of one multiprocessor.
  constexpr double kDependentInstructionUs = 0.002;

  const Layout layout = layout_for(settings, call);
  const Arguments shape = arguments_for(call);
  const std::int64_t blocks =
      ceil_div(shape.segments, layout.teams_along_row) * ceil_div(call.m, layout.block_rows());
  const std::int64_t blocks_per_sm = ceil_div(blocks, std::max(device.sm_count, 1));
  const int threads_per_sm = std::min(2048, 65536 / (data_registers(settings, call) + 24));
  const int resident = std::clamp(threads_per_sm / layout.block_threads, 1, 32);
  const auto pieces = static_cast<double>(
      ceil_div(std::int64_t{shape.segment_width}, layout.team_lanes * settings.elements_per_thread));
  const double reads = 2 * pieces - 1;
  const double instructions = 90 + reads * settings.elements_per_thread * (layout.aligned ? 4 : 10);

  const double latency_us = static_cast<double>(ceil_div(blocks_per_sm, resident)) *
                            (reads * kMemoryLatencyUs + instructions * kDependentInstructionUs);
  const double issue_us =
      static_cast<double>(blocks_per_sm) * layout.block_threads * instructions / kThreadInstructionsPerUs;
  // A store of less than a 32-byte sector costs as much as a whole one.
  const int store_bytes = layout.team_lanes * (layout.aligned ? kVectorElements : 1);
  const double bytes = static_cast<double>(call.m) * static_cast<double>(call.k) *
                       (input_bytes(call) * reads / pieces + std::max(1.0, 32.0 / store_bytes));
  const double memory_us = bytes / (1e3 * (device.memory_gbps > 0 ? 0.9 * device.memory_gbps : 1000));
  // The limits that do not bind still cost a little, which also breaks ties.
  const double slowest = std::max({latency_us, issue_us, memory_us});
  return kLaunchUs + slowest + 0.05 * (latency_us + issue_us + memory_us - slowest);
}

}  // namespace tilesweep::quant
