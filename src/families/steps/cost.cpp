#include <algorithm>

#include "families/steps/layout.h"
#include "support/arithmetic.h"

namespace tilesweep::steps {
namespace {

// For each element of the result, counted in the machine code for sm90.
double element_instructions(const Layout& layout, const Step& step) {
  const double values = step.is_gated() ? 9 : step.is_norm() ? 4.5 : 0;
  const double quantization = step.scaling == Scaling::block ? 9 : step.is_quantized() ? 4 : 0;
  return 2 + values + quantization + (layout.aligned ? 0 : 2 * step.bytes_read());
}

}  // namespace

// A block waits for its loads, takes its share of a multiprocessor, and waits for each reduction. With few
// rows that sum is all there is, so a row is best spread over many multiprocessors. With many rows, enough
// blocks must be resident for the memory to stay busy.
double estimate_microseconds(const Layout& layout, const Step& step, const Call& call,
                             const DeviceInfo& device) {
  constexpr double kLaunchUs = 0.8;
  constexpr double kClocksPerUs = 1700;
  constexpr double kLoadUs = 0.5;
  constexpr double kDependentInstructionUs = 0.001;
  constexpr double kBlockReductionUs = 0.1;
  constexpr double kClusterReductionUs = 0.25;
  constexpr double kBlockStartUs = 0.02;
  constexpr double kClusterStartUs = 0.25;
  // What one multiprocessor does in a clock.
  constexpr double kInstructions = 128;
  constexpr double kSigmoids = 8;
  constexpr double kBytes = 64;

  const auto sweeps =
      static_cast<double>(layout.passes == 1 ? 1 : layout.passes * (step.row_reductions() + 1));
  const double elements = sweeps * layout.elements_per_thread;
  const double instructions = 40 + 35 * step.row_reductions() + elements * element_instructions(layout, step);
  const double clocks = std::max(instructions / kInstructions, step.is_gated() ? elements / kSigmoids : 0) +
                        0.5 * elements * step.bytes_read() / kBytes;
  const double busy_us = kBlockStartUs + layout.block_threads * clocks / kClocksPerUs;
  const double waiting_us =
      sweeps * kLoadUs + instructions * kDependentInstructionUs +
      (layout.cluster_blocks > 1 ? kClusterStartUs + step.row_reductions() * kClusterReductionUs
                                 : step.row_reductions() * kBlockReductionUs);

  const std::int64_t blocks =
      ceil_div(layout.blocks_in_row * ceil_div(call.m, layout.block_rows()), std::max(device.sm_count, 1));
  const int threads = std::min(2048, 65536 / std::max(32, layout.data_registers(step) + 20));
  const std::int64_t waves = ceil_div(blocks, std::clamp(threads / layout.block_threads, 1, 32));
  const double waves_us = static_cast<double>(waves - 1) * (waiting_us + busy_us);
  const double sm_us = static_cast<double>(blocks) * busy_us;
  const double bytes = static_cast<double>(call.m) * static_cast<double>(call.k) *
                       ((step.is_gated() || step.residual ? 4 : 2) + step.bytes_written());
  // In a model, the previous kernel has left a small input in the cache.
  const double speed_up = 2 * bytes < static_cast<double>(device.cache_bytes) ? 2 : 0.9;
  const double memory_us = bytes / (1e3 * speed_up * (device.memory_gbps > 0 ? device.memory_gbps : 1000));
  // The limits that do not bind still cost a little, which also breaks ties.
  const double slowest = std::max({waves_us, sm_us, memory_us});
  return kLaunchUs + waiting_us + slowest + 0.1 * (waves_us + sm_us + memory_us - slowest);
}

}  // namespace tilesweep::steps
