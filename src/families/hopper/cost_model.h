// Predicts a tiling's time from its waves, its bytes, its tensor-core time and its occupancy.
#pragma once

#include "families/hopper/tiling.h"

namespace tilesweep::hopper {

// What the model cannot count. They were fitted to timings on an H100 by least squares on the logarithm of
// the time. Cycles are an SM's, and a slice is 128 bytes of K.
struct CostCoefficients {
  // Launch
  double clock_ghz = 1.72;
  double launch_us = 2.09;
  double multicast_us = 0.257;
  double device_tail_us = 0.0237;
  double dynamic_cost = 0.0634;  // A "cost" is a share of the time.

  // Memory
  double dram_efficiency = 0.882;
  double dram_write_weight = 0.801;
  double streaming_gain = 0.0514;
  double streamed_writes = 0.842;
  double crowding_weight = 0.534;
  double crowded_cost = 0.354;
  double bytes_to_saturate = 1.9e+06;
  double starving_cost = 0.065;
  double short_burst_cost = 0.00155;
  double drift_cost = 0.303;
  double l2_useful_share = 0.311;  // Of its size.
  double l2_bytes_per_ns = 8.95e+03;
  double store_request_bytes = 67.8;
  double worse_round = 0.752;
  double far_band_weight = 0.31;
  double far_a_weight = 0.27;
  double a_merging = 0.411;  // This and the next are exponents.
  double w_merging = 0.447;
  double unmerging = 0.0734;  // This and the next are for later waves, which are out of step.
  double ping_pong_unmerging = 0.319;
  double lone_cta_traffic = 0.653;

  // One slice on one SM
  double product_floor_cycles = 13.5;
  double shared_bytes_per_cycle = 224;
  double sm_bytes_per_cycle = 322;
  double box_cycles = 98.7;
  double issue_cycles = 165;  // A producer's, for each stage.
  double busy_stages = 2.12;
  double carried_stages = 0.391;
  double load_latency_cycles = 698;
  double drain_cycles = 124;
  double carried_drain_cycles = 58.6;
  double promote_cycles = 0.385;  // This and the next three are for each column.
  double scale_cycles = 0.165;
  double swapped_scale_cycles = 8.03;
  double scale_run_cycles = 23.3;
  double scale_row_cycles = 1.19;  // This and the next are for each row.
  double copied_row_cycles = 1.05;

  // The epilogue
  double tile_cycles = 913;
  double ping_pong_exposure = 0.466;
  double reduce_us = 0.286;
  double overlay_us = 0.0299;
  double staged_cycles = 0.0785;  // The rest are for each output.
  double stalled_cycles = 0.0164;
  double box_row_cycles = 0.397;
  double direct_cycles = 0.132;
  double reduce_cycles = 0.328;
  double split_store_cycles = 0.388;
  double handover_cycles = 0.2;

  // Stream-K
  double chain_cost = 0.04;  // For the waves whose CTAs are out of step.
  double chain_link_cost = 0.004;

  // Energy, as cycles at full power
  double tensor_energy = 0.0284;
  double fp8_energy = 0.404;
  double shared_energy = 0.00481;

  // How sharply the largest of several limits decides
  double chip_blend = 4.41;
};

// Of a legal tiling with cold weights, in microseconds.
double estimate_us(const Tiling& tiling, const Operation& operation, const Call& call,
                   const DeviceInfo& device, const CostCoefficients& coefficients = {});

}  // namespace tilesweep::hopper
