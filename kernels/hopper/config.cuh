// The Hopper GEMM's compile-time settings, from the macros that src/families/hopper/program.cpp writes.
//
// The tensor cores multiply a "row" operand, 64 rows at a time, by a "column" operand of any multiple of 8
// rows. A is the row operand unless kSwap, which lets M be as small as 8 with no waste. The row operand's
// tile may stop short of a multiple of 64: the products then read whatever follows it, and those results are
// never stored.
#pragma once

#include "kernels/hopper/arguments.h"
#include "kernels/ptx/copy.cuh"
#include "kernels/ptx/matrix.cuh"

namespace tilesweep::hopper {

using ptx::Mbarrier;
using ptx::u32;
using ptx::u64;

constexpr bool kHalf = TS_HALF;  // 16-bit values are fp16, not bf16.
constexpr bool kRowScaled = TS_ROW_SCALED;
constexpr bool kBlockScaled = TS_BLOCK_SCALED;
constexpr bool kFp8 = kRowScaled || kBlockScaled;
constexpr bool kGrouped = TS_GROUPED;
constexpr bool kBias = TS_BIAS;

constexpr bool kSwap = TS_SWAP;
constexpr int kColumns = TS_MMA_N;
constexpr int kColumnGroups = kColumns / 8;
constexpr int kRowBlocks = TS_ROW_BLOCKS;  // For each warpgroup.
constexpr int kSlices = TS_SLICES;
constexpr int kSliceSteps = 4;  // One product covers 32 bytes of K.
constexpr int kSliceK = kFp8 ? kRowBytes : kRowBytes / 2;
constexpr int kBlockK = kSlices * kSliceK;
constexpr int kPartials = TS_PARTIALS;  // Sets of FP8 sums in the tensor cores at once.
constexpr bool kCarry = TS_CARRY;       // A K tile's last products run on into the next.

// A team works on one tile. There are two, taking turns, under kPingPong.
constexpr bool kPingPong = TS_PING_PONG;
constexpr int kConsumerWarps = TS_CONSUMER_WARPS;
constexpr int kLoaderWarps = kBlockScaled ? 3 : 2;
constexpr int kTeamWarps = kPingPong ? kConsumerWarps / 2 : kConsumerWarps;
constexpr int kMaxRows = kTeamWarps * kRowBlocks * kSlabRows;
constexpr int kMaxBlockM = kSwap ? kColumns : kMaxRows;
constexpr int kMaxBlockN = kSwap ? kMaxRows : kColumns;
constexpr int kThreads = TS_THREADS;
constexpr int kConsumerRegisters = TS_CONSUMER_REGISTERS;  // 0 if every warp keeps its equal share.
constexpr int kHelperRegisters = TS_HELPER_REGISTERS;

constexpr bool kSplitK = TS_SPLIT_K;
constexpr bool kStreamK = TS_STREAM_K;  // Whether it can; the arguments say whether it does.
constexpr bool kPeelRemainder = TS_PEEL_REMAINDER;
constexpr Tail kHostTail{TS_HOT_LOOP, TS_TAIL_NUMBER};  // Number 0 leaves the choice to the kernel.
constexpr bool kMulticast = TS_MULTICAST;  // Whether it can; the cluster's shape says whether it does.
constexpr bool kDynamicScheduler = TS_DYNAMIC_SCHEDULER;

constexpr int kStoreColumns = TS_STORE_COLUMNS;  // Of one staged box, or 0 to store from registers.
constexpr int kStoreBuffers = TS_STORE_BUFFERS;
constexpr bool kStorePairs = TS_STORE_PAIRS;  // Neighbouring outputs can be written as one word.

static_assert(kColumns % 8 == 0 && kColumns <= 256 && kTeamWarps % 4 == 0);
static_assert(!kSplitK || !(kPingPong || kDynamicScheduler || kGrouped), "split-K runs one tile a cluster");
static_assert(!kStreamK || !(kSplitK || kDynamicScheduler || kGrouped || kHostTail.number != 0));
static_assert(kFp8 == (kPartials > 0), "FP8 sums must be promoted");

TS_DEVICE int tile_rows(const Arguments& args) { return kSwap ? args.block_n : args.block_m; }
TS_DEVICE int block_m(const Arguments& args) { return kSwap ? kColumns : args.block_m; }
TS_DEVICE int block_n(const Arguments& args) { return kSwap ? args.block_n : kColumns; }

// The first of the 16 tile rows that a warp of a team holds in one of its row blocks.
TS_DEVICE int slab_row(int team_warp, int row_block) {
  return (team_warp / 4 * kRowBlocks + row_block) * kMmaRows + team_warp % 4 * kSlabRows;
}

// One warp's part of a tile's sums.
using Accumulator = ptx::Sums[kRowBlocks];

// The control block at the start of shared memory.
TS_DEVICE Mbarrier control_barrier(int index) { return {ptx::shared_address(8 * index)}; }
TS_DEVICE Mbarrier stage_full(int stage) { return control_barrier(stage); }
TS_DEVICE Mbarrier stage_empty(int stage) { return control_barrier(kMaxStages + stage); }
TS_DEVICE Mbarrier team_turn(int team) { return control_barrier(2 * kMaxStages + team); }
TS_DEVICE Mbarrier partials_arrived() { return control_barrier(2 * kMaxStages + 2); }
TS_DEVICE Mbarrier ticket_full() { return control_barrier(2 * kMaxStages + 3); }
TS_DEVICE Mbarrier ticket_empty() { return control_barrier(2 * kMaxStages + 4); }
constexpr int kTicketOffset = 8 * (2 * kMaxStages + 5);
static_assert(kTicketOffset + 4 <= kControlBytes);

}  // namespace tilesweep::hopper
