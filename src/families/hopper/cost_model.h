// Predicts a tiling's time from its waves, its bytes, its tensor-core time and its occupancy.
#pragma once

#include "families/hopper/tiling.h"

namespace tilesweep::hopper {

// What the model cannot count. They were fitted to timings on an H100 by least squares on the logarithm of
// the time. Cycles are an SM's, and a slice is 128 bytes of K.
struct CostCoefficients {
  // Launch
  double clock_ghz = 1.87;
  double launch_us = 2.1;
  double multicast_us = 0.0902;
  double device_tail_us = 0.0139;
  double dynamic_cost = 0.00519;  // A "cost" is a share of the time.

  // Memory
  double dram_efficiency = 0.904;
  double dram_write_weight = 0.8;
  double bytes_to_saturate = 2.4e+06;
  double starving_cost = 0.134;
  double short_burst_cost = 0.00485;
  double drift_cost = 0.0787;
  double l2_useful_share = 0.649;  // Of its size.
  double l2_bytes_per_ns = 6790;
  double band_alignment = 0.594;  // This and the next two are exponents.
  double a_merging = 0.619;
  double w_merging = 0.76;
  double lone_cta_traffic = 0.549;

  // One slice on one SM
  double product_floor_cycles = 22.7;
  double shared_bytes_per_cycle = 170;
  double sm_bytes_per_cycle = 106;
  double box_cycles = 48.6;
  double padding_row_cycles = 6.38;
  double stage_cycles = 32.5;
  double busy_stages = 0.065;
  double load_latency_cycles = 866;
  double multicast_latency_cycles = 1330;
  double drain_cycles = 82;
  double promote_cycles = 1.07;  // This and the next three are for each column.
  double scale_cycles = 0.65;
  double swapped_scale_cycles = 7.37;
  double scale_run_cycles = 14.6;
  double scale_row_cycles = 1.08;

  // The epilogue
  double tile_cycles = 1140;
  double ping_pong_exposure = 0.104;
  double reduce_us = 0.271;
  double overlay_us = 0.0685;
  double staged_cycles = 0.108;  // The rest are for each output.
  double stalled_cycles = 0.00593;
  double swapped_store_cycles = 0.0154;
  double direct_cycles = 0.214;
  double reduce_cycles = 0.263;
  double split_store_cycles = 0.448;

  // Energy, as cycles at full power
  double tensor_energy = 0.857;
  double fp8_energy = 1.18;
  double shared_energy = 0.00104;

  // How sharply the largest of several limits decides
  double sm_blend = 12.8;
  double chip_blend = 4.88;
};

// Of a legal tiling with cold weights, in microseconds.
double estimate_us(const Tiling& tiling, const Operation& operation, const Call& call,
                   const DeviceInfo& device, const CostCoefficients& coefficients = {});

}  // namespace tilesweep::hopper
