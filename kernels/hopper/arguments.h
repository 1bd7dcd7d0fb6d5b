// What the host tells the Hopper GEMM at run time. This file compiles as host code and as device code.
//
// A setting is a run-time argument wherever that costs no speed, so that one compiled kernel serves many
// configs.
#pragma once

#include "kernels/pipeline/tail.h"
#include "kernels/scheduler/stream_k.h"

namespace tilesweep::hopper {

// The width of an operand's row in shared memory, which is that of the 128-byte swizzle. That much of K is
// called a slice, and a K tile has one, two or four.
constexpr int kRowBytes = 128;
constexpr int kMmaRows = 64;
constexpr int kWarpRows = 16;        // One warp's part of kMmaRows.
constexpr int kFragmentBytes = 512;  // A warp's FP32 accumulators for 16 rows and 8 columns.
constexpr int kMaxStages = 16;
constexpr int kControlBytes = 16 * kMaxStages + 64;  // The mbarriers, at the start of shared memory.
constexpr int kScaleBlock = 128;
constexpr int kScaleChunk = 4;  // Slices whose block scales are fetched together.
constexpr int kTicketSlots = 4096;
constexpr int kFlagBytes = 32 << 10;  // At the start of stream-K's workspace: 8 for each consumer warp.
constexpr int kReciprocalBits = 20;
// A gated tile has this many of W's gates, then their ups, and so on.
constexpr int kGateRun = kWarpRows;
constexpr int kExchangeBytes = 1024;  // For each warp of a swapped, gated tile.
constexpr int kGatherWarps = 2;

// The consumers' hot loop takes two K tiles in each iteration.
using KLoopTail = TailHandler<2>;

// The width of one staging buffer of the epilogue: as many TMA boxes as fit in 64 columns, and at least one.
TS_INLINE constexpr int buffer_columns(int box_columns) {
  return box_columns >= 64 ? box_columns : 64 / box_columns * box_columns;
}

// A run is a span of W's rows within a tile that is sure to share one block scale. Tiles start at multiples
// of their width, so its length is gcd(columns, 128), or one warp's rows in a swapped tile. In a gated tile
// the runs come in pairs, whose rows are interleaved.
TS_INLINE constexpr int scale_run(bool swap, int columns, bool gated) {
  const int width = (gated ? columns / 2 : columns) | kScaleBlock;
  return swap ? kWarpRows : width & -width;
}

// The size of one slice's W scales, with one float for each run, padded to 16 bytes.
TS_INLINE constexpr int run_scale_bytes(int max_block_n, int run) { return (max_block_n / run + 3) / 4 * 16; }

// Offsets and sizes in shared memory, in bytes.
struct SharedLayout {
  int exchange;  // It follows the tile's bias and row scales, which follow the mbarriers.
  int scales;
  int scale_chunk_bytes;
  int scale_entries;  // One for each slice; a whole number of chunks.
  int stages;
  int stage_bytes;
  int output;  // Staged outputs, or split-K's partial accumulators, which may alias the stages.
  int total;
};

// The part of W that is fetched into L2 at the start.
struct Prefetch {
  int rows;
  int rows_per_cta;
  int log_slices;  // Log2 of the slices that are prefetched of each row, in each split.
};

// TMA is several times slower at zero-filling an out-of-bounds row than at loading a real one. So each
// operand has a second tensor map for its last box, whose height is just the rows that remain.
struct LastBox {
  int first_row;
  int rows;
};

struct Arguments {
  int m, n, k, groups;
  int block_m, block_n;
  int cluster_m, cluster_n;
  int tiles_m, tiles_n;  // Counted in whole clusters.
  int group_size_m;
  int stages;
  int splits;
  int k_tiles_per_split;  // The first `long_splits` take one more.
  int long_splits;
  int fragments_per_owner;         // Split-K: the fragments that each CTA reduces.
  int owner_reciprocal;            // 2^kReciprocalBits / fragments_per_owner, rounded up.
  int a_scale_step, w_scale_step;  // 1, or 0 for a single scale.
  int tma_loads_a_scales;          // Whether TMA can load A's block scales.
  int evict_w_first;               // Whether loads of W carry the evict_first hint for L2.
  int ticket_slot;
  LastBox a_last, w_last;
  Prefetch prefetch;
  SharedLayout shared;
  long long ldd;
  long long w_row_bytes;
  const char* w;
  unsigned short* d;
  const unsigned short* bias;
  const float* a_scale;
  const float* w_scale;
  const int* offsets;
  char* workspace;
  StreamK stream_k;
  const char* a;  // This and the next two are for gathered rows.
  const int* a_rows;
  unsigned a_row_bytes;
  int constant_weights;
  // The initial value of each row block's FP8 accumulators, passed at run time to work around ptxas 13.0. It
  // overlooks that wgmma rewrites its registers, so with a literal zero it merges `0 + partial` of two row
  // blocks into one value and drops an MMA's result.
  float zeros[2];
};

}  // namespace tilesweep::hopper
