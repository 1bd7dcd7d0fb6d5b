// A launch takes about as long as the largest of three times: an SM's own work, the latencies that it cannot
// hide, and DRAM traffic.
#include "families/portable/cost_model.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"

namespace tilesweep::portable {
namespace {

constexpr double kClocksPerUs = 1650;
constexpr double kLaunchUs = 3.0;
constexpr double kClusterUs = 0.7;
constexpr double kUsableBandwidth = 0.9;
constexpr double kUsualGbpsPerSm = 16;   // Where the device does not say.
constexpr double kL2BytesPerClock = 40;  // Into one SM.
constexpr double kBurstOfW = 1.1;        // W's copies delay the first fragment reads of a K tile.
constexpr double kPackedBytes = 0.55;    // Of a 4-bit weight with its share of the scales.
// The rest are in clocks.
constexpr double kUnpackedRow = 3;  // Of a slice of 4-bit weights, on all of an SM's lanes.
constexpr double kMemoryLatency = 1200;
constexpr double kBarrier = 120;
constexpr double kStep = 40;  // The least time between two K steps of a warp.
constexpr double kTileStart = 1500;

int ctas_per_sm(const Layout& layout, const Target& target) {
  constexpr int kReservedBytes = 1024;
  constexpr int kMostThreads = 1024;
  // The compiler overlaps a tile's loads with the shifting of the last, as far as the registers go.
  const int registers = std::min(kMaxRegisters, layout.async ? layout.registers : layout.registers * 3 / 2);
  return std::max(
      1, std::min({(target.shared_limit + kReservedBytes) / (layout.shared_bytes + kReservedBytes),
                   target.sm_registers / (layout.threads * registers), kMostThreads / layout.threads}));
}

// A cluster lies within one GPC of up to 16 SMs, so large clusters leave some SMs idle.
double usable_share(int cluster) {
  constexpr int kGroupSms = 16;
  constexpr double kInWholeGroups = 0.91;
  return cluster <= 2 ? 1 : kInWholeGroups * (kGroupSms - kGroupSms % cluster) / kGroupSms;
}

// The clocks that one slice of one CTA takes on the busiest unit of its SM. Shared memory moves 128 bytes a
// clock.
double busy_clocks(const Variant& variant, const Layout& layout, const Target& target, double rows_of_a) {
  const double products = 1.0 * variant.block_m * variant.block_n * kSliceBytes;
  const double matrix = variant.fp8 ? products / target.fp8_rate : products / 2 / target.multiply_rate;
  const double read = 1.0 * layout.warps_m * layout.warps_n * (layout.blocks_m + layout.blocks_n) * kBlock *
                      target.unit.fragment_registers / 4;
  const double passes_through_l1 = layout.async ? 1 : variant.aligned ? 3 : 5;
  // When loading through registers, every thread loads a row even if the tile has fewer rows than that.
  const int rows_at_once = layout.async ? 1 : layout.threads / kSliceChunks;
  const double copied =
      round_up(variant.block_m, rows_at_once) + kBurstOfW * round_up(variant.block_n, rows_at_once);
  const double shared = read + copied * passes_through_l1;
  const double l2 = (rows_of_a + variant.block_n) * kSliceBytes / kL2BytesPerClock;
  if (variant.packed_registers > 0)
    return std::hypot(std::max(matrix, shared), kUnpackedRow * variant.block_n);
  return std::hypot(std::max(matrix, l2), 0.5 * shared) + std::max(0.0, shared - std::max(matrix, l2)) * 0.6;
}

// The least time between a CTA's slices, however idle the SM.
double waiting_clocks(const Variant& variant, const Layout& layout) {
  const double own = (kBarrier + kStep * 4 * variant.slices / variant.warps_k) / variant.slices;
  return std::max(own, kMemoryLatency / (layout.ahead * variant.slices) + (layout.async ? 0 : own));
}

// A maximum that also rises when the others come near it.
double soft_maximum(double a, double b, double c) {
  const auto fourth = [](double x) { return x * x * x * x; };
  return std::sqrt(std::sqrt(fourth(a) + fourth(b) + fourth(c)));
}

}  // namespace

double estimate_us(const Tiling& tiling, const GemmFormat& format, const Call& call, const Target& target,
                   const DeviceInfo& device) {
  const Variant variant = variant_of(tiling, format, rows_aligned(format, call));
  const Layout layout(variant, target.unit);
  const Partition partition(tiling, call);
  const double groups = static_cast<double>(call.groups);
  const double tiles_m = std::max(std::min(groups, static_cast<double>(call.m)),
                                  static_cast<double>(partition.tiles_m) - (groups - 1) / 2);
  const double ctas = tiles_m * static_cast<double>(partition.tiles_n * partition.splits);
  const double sms = std::max(1, device.sm_count) * usable_share(partition.splits);
  const int per_sm = ctas_per_sm(layout, target);
  const double load = std::ceil(ctas / sms);
  const double waves = std::ceil(load / per_sm);
  const double slices = ceil_div(partition.k_tiles, partition.splits) * variant.slices;
  const double rows = std::min<double>(tiling.block_m, static_cast<double>(call.m) / tiles_m);

  const double epilogue = rows * tiling.block_n * (tiling.warps_k + (partition.splits > 1 ? 2 : 0)) * 0.1;
  const double busy = load * (slices * busy_clocks(variant, layout, target, rows) + epilogue);
  const double waiting = waves * slices * waiting_clocks(variant, layout);
  const double weight_bytes = format.is_four_bit() ? kPackedBytes : format.input_bytes();
  const double bytes = (static_cast<double>(std::min(call.groups, call.m) * call.n) * weight_bytes +
                        static_cast<double>(call.m) * format.input_bytes()) *
                       static_cast<double>(call.k);
  const double dram_us = bytes / ((device.memory_gbps > 0 ? device.memory_gbps : kUsualGbpsPerSm * sms) *
                                  1e3 * kUsableBandwidth);
  const double between_waves = (waves - 1) * kTileStart / per_sm;
  return kLaunchUs + (partition.splits > 1 ? kClusterUs : 0) +
         soft_maximum((busy + between_waves) / kClocksPerUs, waiting / kClocksPerUs, dram_us);
}

}  // namespace tilesweep::portable
