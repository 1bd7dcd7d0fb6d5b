// Predicts a tiling's time from its waves, its bytes, its tensor-core time and its occupancy.
#pragma once

#include "families/hopper/tiling.h"

namespace tilesweep::hopper {

// What the model cannot count. They were fitted to timings on an H100 by least squares on the logarithm of the time.
// Cycles are an SM's, and a slice is 128 bytes of K.
struct CostCoefficients {
  // FITTED
  double clock_ghz = 1.84;
  double launch_us = 1.96;
  double cluster_us = 0.0172;
  double multicast_us = 0.0808;
  double dram_efficiency = 0.936;
  double dram_write_weight = 0.834;
  double l2_bytes_per_ns = 14200;
  double l2_useful_share = 0.624;
  double wide_cluster_cost = 0.00103;
  double deep_queue_cost = 0.00117;
  double short_burst_cost = 0.0236;
  double product_floor_cycles = 25;
  double shared_bytes_per_cycle = 176;
  double sm_bytes_per_cycle = 95.3;
  double box_cycles = 52.4;
  double stage_cycles = 20.8;
  double load_latency_cycles = 568;
  double multicast_latency_cycles = 1340;
  double drain_cycles = 64;
  double promote_cycles = 1.27;
  double scale_cycles = 0.0633;
  double swapped_scale_cycles = 5.05;
  double scale_row_cycles = 1.47;
  double sharing_cost = 0.0073;
  double tile_cycles = 2160;
  double staged_cycles = 0.0633;
  double stalled_cycles = 0.0208;
  double swapped_store_cycles = 0.0179;
  double direct_cycles = 0.246;
  double ping_pong_exposure = 0.165;
  double reduce_us = 0.538;
  double reduce_cycles = 0.339;
  double split_store_cycles = 0.382;
  double overlay_us = 0.156;
  double tensor_energy = 0.34;
  double fp8_energy = 1.56;
  double shared_energy = 0.00321;
  double l2_energy = 0.00084;
  double dram_energy = 0.000518;
  double dynamic_cost = 0.00949;
  double sm_blend = 11.2;
  double chip_blend = 3.45;
  double bytes_to_saturate = 1.98e+06;
  double starving_cost = 0.0945;
  double busy_stages = 0.572;
  double a_weight = 0.616;
  double parted_a_weight = 0.877;
  double parted_w_weight = 1.54;
  double crowding_cost = 0.00226;
  double split_us = 0.00564;
  double scale_run_cycles = 10;
  // END
};

// Of a legal tiling with cold weights, in microseconds.
double estimate_us(const Tiling& tiling, const Operation& operation, const Call& call, const DeviceInfo& device,
                   const CostCoefficients& coefficients = {});

}  // namespace tilesweep::hopper
