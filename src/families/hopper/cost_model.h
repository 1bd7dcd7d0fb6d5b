// Predicts a tiling's time from its waves, its bytes, its tensor-core time and its occupancy.
#pragma once

#include "families/hopper/tiling.h"

namespace tilesweep::hopper {

// What the model cannot count. They were fitted to timings on an H100 by least squares on the logarithm of
// the time. Cycles are an SM's, and a slice is 128 bytes of K.
struct CostCoefficients {
  // Launch
  double clock_ghz = 1.88;
  double launch_us = 2.15;
  double multicast_us = 0.104;
  double device_tail_us = 0.019;
  double dynamic_cost = 0.00796;  // A "cost" is a share of the time.

  // Memory
  double dram_efficiency = 0.903;
  double dram_write_weight = 0.895;
  double streaming_gain = 0.015;
  double streamed_writes = 0.5;
  double crowding_weight = 1.5;
  double crowded_cost = 0.05;
  double bytes_to_saturate = 2.72e+06;
  double starving_cost = 0.102;
  double short_burst_cost = 0.003;
  double drift_cost = 0.119;
  double l2_useful_share = 0.568;  // Of its size.
  double l2_bytes_per_ns = 6620;
  double round_of_7 = 0.69;
  double lone_round_of_7 = 48.8;
  double far_band_weight = 0.388;
  double a_merging = 0.651;  // This and the next are exponents.
  double w_merging = 0.673;
  double lone_cta_traffic = 0.559;

  // One slice on one SM
  double product_floor_cycles = 21.9;
  double shared_bytes_per_cycle = 173;
  double sm_bytes_per_cycle = 90.2;
  double box_cycles = 27.7;
  double stage_cycles = 4.78;
  double busy_stages = 0.0231;
  double carried_stages = 0.2;
  double load_latency_cycles = 804;
  double multicast_latency_cycles = 1340;
  double drain_cycles = 115;
  double carried_drain_cycles = 90;
  double promote_cycles =
      0.978;  // This and the next three are for each column, and the last two for each row.
  double scale_cycles = 0.853;
  double swapped_scale_cycles = 7.58;
  double scale_run_cycles = 13;
  double scale_row_cycles = 1.05;
  double copied_row_cycles = 0.4;

  // The epilogue
  double tile_cycles = 1260;
  double ping_pong_exposure = 0.357;
  double reduce_us = 0.226;
  double overlay_us = 0.0176;
  double staged_cycles = 0.106;  // The rest are for each output.
  double stalled_cycles = 0.00417;
  double swapped_store_cycles = 0.0191;
  double direct_cycles = 0.203;
  double reduce_cycles = 0.264;
  double split_store_cycles = 0.492;

  // Energy, as cycles at full power
  double tensor_energy = 0.808;
  double fp8_energy = 1.22;
  double shared_energy = 0.00137;

  // How sharply the largest of several limits decides
  double sm_blend = 18.6;
  double chip_blend = 4.82;
};

// Of a legal tiling with cold weights, in microseconds.
double estimate_us(const Tiling& tiling, const Operation& operation, const Call& call,
                   const DeviceInfo& device, const CostCoefficients& coefficients = {});

}  // namespace tilesweep::hopper
