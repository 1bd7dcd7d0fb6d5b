// Predicts a tiling's time from its waves, its bytes, its tensor-core time and its occupancy.
#pragma once

#include "families/hopper/tiling.h"

namespace tilesweep::hopper {

// What the model cannot count. They were fitted to timings on an H100 by least squares on the logarithm of the time.
// Cycles are an SM's, and a slice is 128 bytes of K.
struct CostCoefficients {
  // FITTED
  double clock_ghz = 1.87;
  double launch_us = 2.07;
  double cluster_us = 0.0179;
  double multicast_us = 0.0856;
  double dram_efficiency = 0.917;
  double dram_write_weight = 0.614;
  double l2_bytes_per_ns = 14000;
  double l2_useful_share = 0.402;
  double wide_cluster_cost = 0.000858;
  double deep_queue_cost = 0.000917;
  double short_burst_cost = 0.00569;
  double product_floor_cycles = 23.7;
  double shared_bytes_per_cycle = 194;
  double sm_bytes_per_cycle = 96.1;
  double box_cycles = 45.7;
  double stage_cycles = 38.1;
  double load_latency_cycles = 421;
  double multicast_latency_cycles = 1660;
  double drain_cycles = 58.5;
  double promote_cycles = 1.1;
  double scale_cycles = 0.501;
  double swapped_scale_cycles = 7.18;
  double scale_row_cycles = 1.29;
  double sharing_cost = 0.00579;
  double tile_cycles = 897;
  double staged_cycles = 0.111;
  double stalled_cycles = 0.00981;
  double swapped_store_cycles = 0.017;
  double direct_cycles = 0.248;
  double ping_pong_exposure = 0.0805;
  double reduce_us = 0.399;
  double reduce_cycles = 0.381;
  double split_store_cycles = 0.569;
  double overlay_us = 0.0956;
  double tensor_energy = 0.271;
  double fp8_energy = 1.41;
  double shared_energy = 0.00458;
  double l2_energy = 0.00153;
  double dram_energy = 0.000375;
  double dynamic_cost = 0.00983;
  double sm_blend = 9.86;
  double chip_blend = 3.91;
  double bytes_to_saturate = 1.8e+06;
  double starving_cost = 0.155;
  double busy_stages = 0.289;
  double a_weight = 0.504;
  double parted_a_weight = 0.723;
  double parted_w_weight = 1.53;
  double crowding_cost = 0.000834;
  double split_us = 0.00147;
  double scale_run_cycles = 15.4;
  // END
};

// Of a legal tiling with cold weights, in microseconds.
double estimate_us(const Tiling& tiling, const Operation& operation, const Call& call, const DeviceInfo& device,
                   const CostCoefficients& coefficients = {});

}  // namespace tilesweep::hopper
