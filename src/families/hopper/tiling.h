// The Hopper GEMM's parameters, and all that follows from them.
#pragma once

#include <optional>
#include <vector>

#include "families/gemm/format.h"
#include "families/kernel.h"
#include "kernels/hopper/arguments.h"
#include "launch/cluster.h"
#include "support/arithmetic.h"

namespace tilesweep::hopper {

constexpr int kSharedLimit = 227 * 1024;      // For one CTA.
constexpr int kHalfSharedLimit = 113 * 1024;  // For each of two on an SM.
constexpr int kMaxClusterCtas = kMaxClusterSize;

struct ClusterShape {
  int m;  // CTAs along M, which share a tile of W.
  int n;  // CTAs along N, which share a tile of A.
};
constexpr std::array<ClusterShape, 6> kClusterShapes{{{1, 1}, {2, 1}, {1, 2}, {2, 2}, {4, 1}, {1, 4}}};
constexpr int kPairAlongM = 1;

// A config by name; docs/kernels.md says what each parameter means.
struct Tiling {
  int block_m = 128;
  int block_n = 128;
  int block_k = 128;
  int stages = 2;
  int warps = 4;
  int swap = 0;
  int ping_pong = 0;
  int group_size_m = 1;
  int store_columns = 0;
  int stream_weights = 0;
  int host_tail = 0;
  int peel_remainder = 0;
  int splits = 1;
  int dynamic = 0;
  int cluster = 0;  // Indexes kClusterShapes.
  int pair = 0;
  int stream_k = 0;
  // These are no parameters. They come from the call, through `for_call`.
  bool bias = false;
  bool gated = false;
  bool gathered = false;

  static const std::vector<Parameter>& parameters();
  static Tiling from(const Values& values);
  Values values() const;
  bool operator==(const Tiling&) const = default;

  int rows() const { return swap != 0 ? block_n : block_m; }
  int columns() const { return swap != 0 ? block_m : block_n; }
  // Whether the tile divides into whole boxes for TMA stores.
  bool can_stage() const { return rows() % kWarpRows == 0 && block_n % 16 == 0; }
  // What the rows of W in a tile must be a multiple of.
  int gate_pair_rows() const { return gated ? 2 * kGateRun : 1; }
  int output_columns() const { return swap == 0 && gated ? block_n / 2 : columns(); }
  int fragments() const { return ceil_div(rows(), kWarpRows) * columns() / 8; }
  int team_warps() const { return ping_pong != 0 ? warps / 2 : warps; }
  ClusterShape cluster_shape() const { return kClusterShapes.at(cluster); }
  int multicast_ctas() const { return cluster_shape().m * cluster_shape().n; }
  void set_cluster(int index) {
    cluster = index;
    pair = index == kPairAlongM ? 1 : 0;
  }
};

// The size of A and D together.
inline double activation_bytes(const GemmFormat& format, const Call& call) {
  return static_cast<double>(call.m) *
         static_cast<double>(call.k * format.input_bytes() + 2 * call.output_columns());
}

// How a CTA's threads and registers are spent.
struct Resources {
  Resources(const Tiling& tiling, const GemmFormat& format);

  int slices;      // In a K tile.
  int row_blocks;  // For each warpgroup.
  int max_rows;
  int partials = 0;
  bool carries;  // Whether a K tile's last MMAs stay in flight into the next.
  bool registers_fit;
  int threads;
  int consumer_registers = 0;  // After setmaxnreg, or 0 if it is not needed.
  int producer_registers = 0;
  int ctas_per_sm = 1;  // The most that the registers allow.
};

SharedLayout shared_layout(const Tiling& tiling, const GemmFormat& format);
// The most stages that fit in `shared_bytes`.
int most_stages(Tiling tiling, const GemmFormat& format, int shared_bytes);

std::optional<ConfigError> check_tiling(const Tiling& tiling, const GemmFormat& format);

// How one call's work divides under a tiling.
struct Partition {
  Partition(const Tiling& tiling, const Call& call);

  std::int64_t tiles_m;  // In whole clusters. For a grouped call, the most that any routing can need.
  std::int64_t tiles_n;
  int k_tiles;
  int splits;  // No more than there are K tiles.
};

// Whether the program has stream-K compiled in. Large tiles always have it, since they hide its extra
// instructions, and then one program serves both values of STREAM_K.
bool can_stream_k(const Tiling& tiling, const GemmFormat& format);

// How `clusters` that are resident together divide a dense call's tiles.
StreamK schedule_tiles(const Tiling& tiling, const GemmFormat& format, const Call& call, int clusters);

// The nearest tiling that suits the call's epilogue and its way of reading A. A legal one stays legal.
Tiling for_call(Tiling tiling, const GemmFormat& format, const Call& call);

// The tiling as it runs on one call: settings that the call's sizes cannot use, or do not need, are off too.
Tiling specialize(const Tiling& config, const GemmFormat& format, const Call& call);

// Whether TMA can load A's block scales, given an aligned pointer.
bool copies_a_scales(const Tiling& tiling, const GemmFormat& format, const Call& call);

// The columns of one staged store, or 0 for stores from registers.
int store_chunk(const Tiling& tiling);

}  // namespace tilesweep::hopper
