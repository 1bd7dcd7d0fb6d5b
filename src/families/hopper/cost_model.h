// Predicts a tiling's time from its waves, its bytes, its tensor-core time and its occupancy.
#pragma once

#include "families/hopper/tiling.h"

namespace tilesweep::hopper {

// What the model cannot count. They were fitted to timings on an H100 by least squares on the logarithm of
// the time. Cycles are an SM's, and a slice is 128 bytes of K.
struct CostCoefficients {
  // Launch
  double clock_ghz = 2.15;
  double launch_us = 2.12;
  double multicast_us = 0.0956;
  double device_tail_us = 0.0107;
  double dynamic_cost = 0.0184;  // A "cost" is a share of the time.

  // Memory
  double dram_efficiency = 0.893;
  double dram_write_weight = 0.632;
  double streaming_gain = 0.0529;
  double streamed_writes = 0.7;
  double crowding_weight = 0.55;
  double crowded_cost = 0.191;
  double bytes_to_saturate = 1.61e+06;
  double starving_cost = 0.0589;
  double short_burst_cost = 0.0054;
  double drift_cost = 0.276;
  double l2_useful_share = 0.234;  // Of its size.
  double l2_bytes_per_ns = 8.46e+03;
  double round_of_7 = 1.17;
  double lone_round_of_7 = 65.3;
  double far_band_weight = 0.181;
  double a_merging = 0.713;  // This and the next are exponents.
  double w_merging = 0.569;
  double lone_cta_traffic = 0.58;

  // One slice on one SM
  double product_floor_cycles = 18.7;
  double shared_bytes_per_cycle = 170;
  double sm_bytes_per_cycle = 115;
  double box_cycles = 30;
  double stage_cycles = 1.39;
  double issue_cycles = 130;  // A producer's, for each stage.
  double busy_stages = 0.0207;
  double carried_stages = 1.18;
  double load_latency_cycles = 248;
  double multicast_latency_cycles = 1.46e+03;
  double drain_cycles = 124;
  double carried_drain_cycles = 50.3;
  double promote_cycles = 1.05;  // This and the next three are for each column.
  double scale_cycles = 0.534;
  double swapped_scale_cycles = 8.38;
  double scale_run_cycles = 23.2;
  double scale_row_cycles = 1.05;  // This and the next are for each row.
  double copied_row_cycles = 0.72;

  // The epilogue
  double tile_cycles = 1.18e+03;
  double ping_pong_exposure = 0.508;
  double reduce_us = 0.237;
  double overlay_us = 0.0221;
  double staged_cycles = 0.13;  // The rest are for each output.
  double stalled_cycles = 0.00832;
  double swapped_store_cycles = 0.0233;
  double direct_cycles = 0.154;
  double reduce_cycles = 0.363;
  double split_store_cycles = 0.376;

  // Energy, as cycles at full power
  double tensor_energy = 1.11;
  double fp8_energy = 1.2;
  double shared_energy = 0.00055;

  // How sharply the largest of several limits decides
  double sm_blend = 7.71;
  double chip_blend = 4.13;
};

// Of a legal tiling with cold weights, in microseconds.
double estimate_us(const Tiling& tiling, const Operation& operation, const Call& call,
                   const DeviceInfo& device, const CostCoefficients& coefficients = {});

}  // namespace tilesweep::hopper
