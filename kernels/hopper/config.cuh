// The Hopper GEMM's compile-time settings, from the macros that src/families/hopper/program.cpp writes.
//
// wgmma multiplies a "row" operand (its A, 64 rows at a time) by a "column" operand (its B, any multiple of 8
// rows). Our A is the row operand unless kSwap, which lets M be as small as 8 with no padding. The row
// operand's tile need not be a multiple of 64 rows. The MMAs then read whatever follows it in shared memory,
// and those results are never stored.
#pragma once

#include "kernels/common/gemm_traits.h"
#include "kernels/hopper/arguments.h"
#include "kernels/hopper/wgmma.cuh"
#include "kernels/ptx/copy.cuh"

namespace tilesweep::hopper {

using ptx::Mbarrier;

using Gemm = TS_GEMM_TRAITS;

constexpr bool kSwap = TS_SWAP;
constexpr int kColumns = TS_MMA_N;
constexpr int kColumnGroups = kColumns / 8;
constexpr int kRowBlocks = TS_ROW_BLOCKS;  // Blocks of 64 rows for each warpgroup.
constexpr int kSlices = TS_SLICES;
constexpr int kSliceSteps = 4;  // A step is one wgmma, which covers 32 bytes of K.
constexpr int kSliceK = Gemm::kFp8 ? kRowBytes : kRowBytes / 2;
constexpr int kBlockK = kSlices * kSliceK;
constexpr int kSteps = kSlices * kSliceSteps;
constexpr int kStepK = kSliceK / kSliceSteps;
constexpr int kPartials = TS_PARTIALS;  // Sets of FP8 partial accumulators in flight.
constexpr bool kCarry = TS_CARRY;       // A K tile's last MMAs stay in flight into the next.

// A team is the consumer warps that work on one tile. That is all of them, except under kPingPong, where two
// warpgroups take alternate tiles.
constexpr bool kPingPong = TS_PING_PONG;
constexpr int kConsumerWarps = TS_CONSUMER_WARPS;
constexpr int kActivationWarps = Gemm::kGathered ? kGatherWarps : 1;
constexpr int kLoaderWarps = 1 + kActivationWarps + (Gemm::kBlockScaled ? 1 : 0);
constexpr int kTeamWarps = kPingPong ? kConsumerWarps / 2 : kConsumerWarps;
constexpr int kMaxRows = kTeamWarps * kRowBlocks * kWarpRows;
constexpr int kMaxBlockM = kSwap ? kColumns : kMaxRows;
constexpr int kMaxBlockN = kSwap ? kMaxRows : kColumns;
constexpr int kThreads = TS_THREADS;
constexpr int kConsumerRegisters = TS_CONSUMER_REGISTERS;  // 0 if the kernel uses no setmaxnreg.
constexpr int kProducerRegisters = TS_PRODUCER_REGISTERS;

constexpr bool kSplitK = TS_SPLIT_K;
constexpr bool kStreamK = TS_STREAM_K;  // Compiled in. The arguments say whether a launch uses it.
constexpr bool kPeelRemainder = TS_PEEL_REMAINDER;
constexpr Tail kHostTail{TS_HOT_LOOP, TS_TAIL_NUMBER};  // Number 0 leaves the choice to the kernel.
constexpr bool kMulticast = TS_MULTICAST;  // Compiled in. The cluster's shape says whether it is used.
constexpr bool kDynamicScheduler = TS_DYNAMIC_SCHEDULER;

constexpr int kStoreColumns = TS_STORE_COLUMNS;  // The width of a TMA store, or 0 to store from registers.
constexpr int kStoreBuffers = TS_STORE_BUFFERS;
constexpr bool kStorePairs = TS_STORE_PAIRS;  // Neighbouring outputs can be written as one word.

static_assert(kColumns % 8 == 0 && kColumns <= 256 && kTeamWarps % 4 == 0);
static_assert(!kSplitK || !(kPingPong || kDynamicScheduler || Gemm::kGrouped),
              "split-K runs one tile a cluster");
static_assert(!kStreamK || !(kSplitK || kDynamicScheduler || Gemm::kGrouped || kHostTail.number != 0));
static_assert(!Gemm::kGated || (kSwap ? kStoreColumns == 0 : !kSplitK && kColumns % (2 * kGateRun) == 0));
static_assert(Gemm::kFp8 == (kPartials > 0), "FP8 accumulators must be promoted");

TS_INLINE int tile_rows(const Arguments& args) { return kSwap ? args.block_n : args.block_m; }
TS_INLINE int block_m(const Arguments& args) { return kSwap ? kColumns : args.block_m; }
TS_INLINE int block_n(const Arguments& args) { return kSwap ? args.block_n : kColumns; }

// The row of W at a position along the tiles' N. Positions past the end give the last row.
TS_INLINE int weight_row(const Arguments& args, u32 position) {
  const u32 n = min(position, args.n - 1);
  if constexpr (!Gemm::kGated) return n;
  return n / (2 * kGateRun) * kGateRun + n % kGateRun + n / kGateRun % 2 * (args.n / 2);
}

// The first of the 16 tile rows that a warp of a team holds in one of its row blocks.
TS_INLINE int warp_first_row(int team_warp, int row_block) {
  return (team_warp / 4 * kRowBlocks + row_block) * kMmaRows + team_warp % 4 * kWarpRows;
}

// One thread's accumulators for a tile.
using Accumulators = MmaAccumulator[kRowBlocks];

// Named barriers, after the whole CTA's.
constexpr int kConsumersBarrier = 1;
TS_INLINE int warpgroup_barrier(int warp) { return 2 + warp / 4; }
TS_INLINE int warp_pair_barrier(int warp) { return 5 + warp / 2; }

// The mbarriers, and the dynamic scheduler's ticket, at the start of shared memory.
TS_INLINE Mbarrier control_barrier(int index) { return {ptx::shared_address(8 * index)}; }
TS_INLINE Mbarrier stage_full(int stage) { return control_barrier(stage); }
TS_INLINE Mbarrier stage_empty(int stage) { return control_barrier(kMaxStages + stage); }
TS_INLINE Mbarrier team_turn(int team) { return control_barrier(2 * kMaxStages + team); }
TS_INLINE Mbarrier partials_arrived() { return control_barrier(2 * kMaxStages + 2); }
TS_INLINE Mbarrier ticket_full() { return control_barrier(2 * kMaxStages + 3); }
TS_INLINE Mbarrier ticket_empty() { return control_barrier(2 * kMaxStages + 4); }
constexpr int kTicketOffset = 8 * (2 * kMaxStages + 5);
static_assert(kTicketOffset + 4 <= kControlBytes);

}  // namespace tilesweep::hopper
