// Predicts a tiling's time from its waves, its bytes, its tensor-core time and its occupancy.
#pragma once

#include "families/hopper/tiling.h"

namespace tilesweep::hopper {

// What the model cannot count. They were fitted to timings on an H100 by least squares on the logarithm of the time.
// Cycles are an SM's, and a slice is 128 bytes of K.
struct CostCoefficients {
  // FITTED
  double clock_ghz = 1.82;
  double launch_us = 1.97;
  double cluster_us = 0.0317;
  double multicast_us = 0.0854;
  double dram_efficiency = 0.963;
  double dram_write_weight = 1.34;
  double l2_bytes_per_ns = 10300;
  double l2_useful_share = 0.992;
  double wide_cluster_cost = 0.00928;
  double deep_queue_cost = 0.0288;
  double short_burst_cost = 0.0175;
  double product_floor_cycles = 21.8;
  double shared_bytes_per_cycle = 196;
  double sm_bytes_per_cycle = 358;
  double box_cycles = 68.8;
  double stage_cycles = 30.6;
  double load_latency_cycles = 1480;
  double multicast_latency_cycles = 323;
  double drain_cycles = 95.8;
  double promote_cycles = 0.705;
  double scale_cycles = 0.106;
  double swapped_scale_cycles = 3.27;
  double scale_row_cycles = 2.03;
  double sharing_cost = 0.0141;
  double tile_cycles = 3020;
  double staged_cycles = 0.0149;
  double stalled_cycles = 0.0211;
  double swapped_store_cycles = 0.0127;
  double direct_cycles = 0.26;
  double ping_pong_exposure = 0.198;
  double reduce_us = 0.47;
  double reduce_cycles = 0.346;
  double split_store_cycles = 0.524;
  double overlay_us = 0.0728;
  double tensor_energy = 0.0897;
  double fp8_energy = 3.91;
  double shared_energy = 0.000918;
  double l2_energy = 0.000911;
  double dram_energy = 0.00797;
  double dynamic_cost = 0.0357;
  double sm_blend = 6.9;
  double chip_blend = 3.09;
  // END
};

// Of a legal tiling with cold weights, in microseconds.
double estimate_us(const Tiling& tiling, const Operation& operation, const Call& call, const DeviceInfo& device,
                   const CostCoefficients& coefficients = {});

}  // namespace tilesweep::hopper
