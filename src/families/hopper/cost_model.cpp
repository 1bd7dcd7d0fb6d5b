#include "families/hopper/cost_model.h"

#include <algorithm>
#include <cmath>

#include "support/arithmetic.h"

namespace tilesweep::hopper {

double estimate_us(const Tiling& t, const Operation& operation, const Call& call, const DeviceInfo& device) {
  const Partition p(t, call);
  const Resources r(t, operation);
  const SharedLayout layout = shared_layout(t, operation);
  const int cluster = t.multicast_ctas() * p.splits;
  const int per_sm = layout.total <= kHalfSharedLimit ? r.ctas_per_sm : 1;
  const double ctas = (p.tiles_m - (call.groups - 1) * 0.5) * p.tiles_n * cluster;
  const double slots = cluster <= 2 ? device.sm_count * per_sm : 8 * (16 * per_sm / cluster) * cluster;
  const double waves = std::ceil(ctas / slots);
  const double load = std::max(waves, std::ceil(ctas / device.sm_count));
  const double slices = ceil_div(p.k_tiles, p.splits) * r.slices;
  const double q = t.columns();
  const double step = std::max(q / 2, 18 + q / 4);
  const double tensor = 4 * step * r.max_rows / 64;
  const double chain = r.partials ? r.row_blocks * (4 * step + (100 + q) / r.partials) : 0;
  const double in = (t.block_m + t.block_n) * 128.0 / 55;
  const double latency = 1500.0 / ((t.stages - 1) * r.slices);
  const double epilogue = t.block_m * t.block_n * (t.store_columns ? 0.04 : 0.07) * (p.splits > 1 ? 2 : 1);
  const double sm = (std::max(load * std::max(tensor, in), waves * std::max(chain, latency)) * slices +
                     (t.ping_pong ? 0 : waves - 1) * (epilogue + 300)) /
                    1650;
  const double dram =
      (call.groups * call.n + call.m) * call.k * element_bytes(operation) / (device.memory_gbps * 920);
  const double l2 = ctas * slices * 128 *
                    (1.0 * t.block_m / t.cluster_shape().n + 1.0 * t.block_n / t.cluster_shape().m) / 6e6;
  return 2.5 + std::pow(std::pow(sm, 6) + std::pow(dram, 6) + std::pow(l2, 6), 1.0 / 6) + epilogue / 1650 +
         (cluster > 1 ? 0.3 : 0);
}

}  // namespace tilesweep::hopper
