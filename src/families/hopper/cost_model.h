// Predicts a tiling's time from its waves, its bytes, its tensor-core time and its occupancy.
#pragma once

#include "families/gemm/format.h"
#include "families/hopper/tiling.h"

namespace tilesweep::hopper {

// The model's fitted constants. Their values are in db/cost_models/<architecture>.json, which
// scripts/fit_cost_model.py writes. Cycles are an SM's, and a slice is 128 bytes of K.
struct CostCoefficients {
  nlohmann::json file;

  // Launch
  double clock_ghz = file.at("clock_ghz");
  double launch_us = file.at("launch_us");
  double multicast_us = file.at("multicast_us");
  double device_tail_us = file.at("device_tail_us");
  double dynamic_cost = file.at("dynamic_cost");  // A "cost" is a share of the time.

  // Memory
  double dram_efficiency = file.at("dram_efficiency");
  double dram_write_weight = file.at("dram_write_weight");
  double streaming_gain = file.at("streaming_gain");
  double streamed_writes = file.at("streamed_writes");
  double crowding_weight = file.at("crowding_weight");
  double crowded_cost = file.at("crowded_cost");
  double bytes_to_saturate = file.at("bytes_to_saturate");
  double starving_cost = file.at("starving_cost");
  double queue_us = file.at("queue_us");  // For each MB of narrow weights in flight.
  double short_burst_cost = file.at("short_burst_cost");
  double drift_cost = file.at("drift_cost");
  double l2_useful_share = file.at("l2_useful_share");  // Of its size.
  double l2_bytes_per_ns = file.at("l2_bytes_per_ns");
  double store_request_bytes = file.at("store_request_bytes");
  double worse_round = file.at("worse_round");
  double far_band_weight = file.at("far_band_weight");
  double far_a_weight = file.at("far_a_weight");
  double a_merging = file.at("a_merging");  // This and the next are exponents.
  double w_merging = file.at("w_merging");
  double unmerging = file.at("unmerging");  // This and the next are for later waves, which are out of step.
  double ping_pong_unmerging = file.at("ping_pong_unmerging");
  double lone_cta_traffic = file.at("lone_cta_traffic");

  // One slice on one SM
  double product_floor_cycles = file.at("product_floor_cycles");
  double shared_bytes_per_cycle = file.at("shared_bytes_per_cycle");
  double sm_bytes_per_cycle = file.at("sm_bytes_per_cycle");
  double box_cycles = file.at("box_cycles");
  double issue_cycles = file.at("issue_cycles");  // A producer's, for each stage.
  double busy_stages = file.at("busy_stages");
  double carried_stages = file.at("carried_stages");
  double load_latency_cycles = file.at("load_latency_cycles");
  double drain_cycles = file.at("drain_cycles");
  double carried_drain_cycles = file.at("carried_drain_cycles");
  double unpack_cycles = file.at("unpack_cycles");  // A row block's 4-bit weights, with an SM's other work.
  double lone_unpack_cycles = file.at("lone_unpack_cycles");        // The same as one warpgroup waits for it.
  double unpack_stage_cycles = file.at("unpack_stage_cycles");      // A stage's first codes are waited for.
  double unpack_latency_cycles = file.at("unpack_latency_cycles");  // How much longer a stage is held.
  double panel_cycles = file.at("panel_cycles");      // The producer's, for each copy of packed weights.
  double promote_cycles = file.at("promote_cycles");  // This and the next three are for each column.
  double scale_cycles = file.at("scale_cycles");
  double swapped_scale_cycles = file.at("swapped_scale_cycles");
  double scale_run_cycles = file.at("scale_run_cycles");
  double scale_row_cycles = file.at("scale_row_cycles");  // This and the next two are for each row.
  double copied_row_cycles = file.at("copied_row_cycles");
  double gathered_row_cycles = file.at("gathered_row_cycles");

  // The epilogue
  double tile_cycles = file.at("tile_cycles");
  double ping_pong_exposure = file.at("ping_pong_exposure");
  double reduce_us = file.at("reduce_us");
  double overlay_us = file.at("overlay_us");
  double staged_cycles = file.at("staged_cycles");  // The rest are for each output.
  double stalled_cycles = file.at("stalled_cycles");
  double box_row_cycles = file.at("box_row_cycles");
  double direct_cycles = file.at("direct_cycles");
  double reduce_cycles = file.at("reduce_cycles");
  double split_store_cycles = file.at("split_store_cycles");
  double handover_cycles = file.at("handover_cycles");

  // Stream-K
  double chain_cost = file.at("chain_cost");  // For the waves whose CTAs are out of step.
  double chain_link_cost = file.at("chain_link_cost");

  // Energy, as cycles at full power
  double tensor_energy = file.at("tensor_energy");
  double fp8_energy = file.at("fp8_energy");
  double shared_energy = file.at("shared_energy");

  // How sharply the largest of several limits decides
  double chip_blend = file.at("chip_blend");
};

// Whether W has 8 or 4 bits, and its tiles are read once. Loads then finish out of order, and the more are in
// flight, the more stages are left to multiply when the last one has arrived.
inline bool streams_narrow_weights(const Tiling& tiling, const GemmFormat& format, const Call& call) {
  return (format.is_fp8() || format.is_four_bit()) && tiling.block_m <= 64 &&
         call.m <= tiling.block_m * call.groups;
}

// The coefficients that this build embeds for an architecture. Throws Error if it has none.
const CostCoefficients& cost_coefficients(std::string_view arch);

// The time of a legal tiling with cold weights, in microseconds.
double estimate_us(const Tiling& tiling, const GemmFormat& format, const Call& call, const DeviceInfo& device,
                   const CostCoefficients& coefficients);

inline double estimate_us(const Tiling& tiling, const GemmFormat& format, const Call& call,
                          const DeviceInfo& device) {
  return estimate_us(tiling, format, call, device, cost_coefficients(device.arch));
}

}  // namespace tilesweep::hopper
