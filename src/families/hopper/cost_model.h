// Predicts a tiling's time from its waves, its bytes, its tensor-core time and its occupancy.
#pragma once

#include "families/hopper/tiling.h"

namespace tilesweep::hopper {

// What the model cannot count. They were fitted to timings on an H100 by least squares on the logarithm of
// the time. Cycles are an SM's, and a slice is 128 bytes of K.
struct CostCoefficients {
  // Launch
  double clock_ghz = 2.07;
  double launch_us = 2.09;
  double multicast_us = 0.166;
  double device_tail_us = 0.0205;
  double dynamic_cost = 0.0419;  // A "cost" is a share of the time.

  // Memory
  double dram_efficiency = 0.9;
  double dram_write_weight = 0.857;
  double streaming_gain = 0.0435;
  double streamed_writes = 0.866;
  double crowding_weight = 0.336;
  double crowded_cost = 0.361;
  double bytes_to_saturate = 1.01e+06;
  double starving_cost = 0.0492;
  double short_burst_cost = 0.00128;
  double drift_cost = 0.257;
  double l2_useful_share = 0.2;  // Of its size.
  double l2_bytes_per_ns = 8.4e+03;
  double round_of_7 = 1.07;
  double lone_round_of_7 = 56.9;
  double far_band_weight = 0.215;
  double a_merging = 0.499;  // This and the next are exponents.
  double w_merging = 0.54;
  double lone_cta_traffic = 0.579;

  // One slice on one SM
  double product_floor_cycles = 15.8;
  double shared_bytes_per_cycle = 177;
  double sm_bytes_per_cycle = 216;
  double box_cycles = 101;
  double stage_cycles = 0.203;
  double issue_cycles = 182;  // A producer's, for each stage.
  double busy_stages = 0.0171;
  double carried_stages = 0.451;
  double load_latency_cycles = 244;
  double multicast_latency_cycles = 1.17e+03;
  double drain_cycles = 126;
  double carried_drain_cycles = 8.91;
  double promote_cycles = 1.05;  // This and the next three are for each column.
  double scale_cycles = 0.324;
  double swapped_scale_cycles = 9.01;
  double scale_run_cycles = 27.5;
  double scale_row_cycles = 1.14;  // This and the next are for each row.
  double copied_row_cycles = 0.947;

  // The epilogue
  double tile_cycles = 1.13e+03;
  double ping_pong_exposure = 0.475;
  double reduce_us = 0.263;
  double overlay_us = 0.0214;
  double staged_cycles = 0.117;  // The rest are for each output.
  double stalled_cycles = 0.00973;
  double swapped_store_cycles = 0.0247;
  double direct_cycles = 0.166;
  double reduce_cycles = 0.356;
  double split_store_cycles = 0.427;

  // Energy, as cycles at full power
  double tensor_energy = 1.09;
  double fp8_energy = 1.22;
  double shared_energy = 0.000518;

  // How sharply the largest of several limits decides
  double sm_blend = 7.86;
  double chip_blend = 4.38;
};

// Of a legal tiling with cold weights, in microseconds.
double estimate_us(const Tiling& tiling, const Operation& operation, const Call& call,
                   const DeviceInfo& device, const CostCoefficients& coefficients = {});

}  // namespace tilesweep::hopper
