// What the host tells the Hopper GEMM at run time. This file compiles as host code and as device code.
//
// Whatever costs nothing as an argument is one, so that one compile serves many configs.
#pragma once

#include "kernels/pipeline/tail.h"
#include "kernels/scheduler/stream_k.h"

namespace tilesweep::hopper {

// Of an operand in shared memory: one swizzle span. A K tile is a few of these slices.
constexpr int kRowBytes = 128;
constexpr int kMmaRows = 64;
constexpr int kSlabRows = 16;        // One warp's part of kMmaRows.
constexpr int kFragmentBytes = 512;  // A warp's FP32 sums for 16 rows and 8 columns.
constexpr int kMaxStages = 16;
constexpr int kControlBytes = 16 * kMaxStages + 64;  // Barriers, at the start of shared memory.
constexpr int kScaleBlock = 128;
constexpr int kScaleChunk = 4;  // Slices whose block scales are fetched together.
constexpr int kTicketSlots = 4096;
constexpr int kFlagBytes = 32 << 10;  // At the start of stream-K's workspace: 8 for each consumer warp.
constexpr int kReciprocalBits = 20;

// The consumers' hot loop takes two K tiles a turn.
using KLoopTail = TailHandler<2>;

// A buffer of staged results holds as many boxes as make up to 64 columns.
TS_SHARED_CODE constexpr int buffer_columns(int box_columns) {
  return box_columns >= 64 ? box_columns : 64 / box_columns * box_columns;
}

// Tiles start at multiples of their width, so within a tile an aligned run of this many rows of W has one
// block scale.
TS_SHARED_CODE constexpr int scale_run(bool swap, int columns) {
  return swap ? kSlabRows : (columns | kScaleBlock) & -(columns | kScaleBlock);
}

// Of one slice's scales for the runs of a tile.
TS_SHARED_CODE constexpr int run_scale_bytes(int max_block_n, int run) {
  return (max_block_n / run + 3) / 4 * 16;
}

// Offsets and sizes in shared memory, in bytes.
struct SharedLayout {
  int vectors;       // Bias and row scales,
  int vector_bytes;  // for each team of consumers.
  int scales;
  int scale_chunk_bytes;
  int scale_entries;  // One for each slice; a whole number of chunks.
  int stages;
  int stage_bytes;
  int output;  // Staged results, or the partial sums of split-K, which may lie over the stages.
  int total;
};

// The part of W that is fetched into L2 at the start.
struct Prefetch {
  int rows;
  int rows_per_cta;
  int log_slices;  // Of each row, in each split.
};

// The copy engine is several times slower at filling a row with zeros than at loading it. So an operand has a
// second description, whose box holds just the rows from the start of its last box to its end.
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
  int fragments_per_owner;         // Of split-K's partial sums,
  int owner_reciprocal;            // and 2^kReciprocalBits over that, rounded up.
  int a_scale_step, w_scale_step;  // 1, or 0 for a single scale.
  int copies_a_scales;             // Whether the copy engine can fetch A's block scales.
  int streams_w;                   // Whether W is the first to make room in L2.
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
  // What each row block's FP8 accumulators start from. ptxas 13.0 does not see that wgmma rewrites its
  // registers: given a literal zero, it takes two blocks' `0 + partial` for one value and drops a product.
  float zeros[2];
};

}  // namespace tilesweep::hopper
