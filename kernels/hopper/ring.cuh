// The pipeline between the producers and the consumers: a ring buffer of stages in shared memory.
//
// A stage holds one K tile: the row operand's slices, then the column operand's. Its `full` barrier counts
// the bytes that land in it. Its `empty` barrier counts the consumer warps of every CTA that this one
// multicasts to.
#pragma once

#include "kernels/hopper/tiles.cuh"

namespace tilesweep::hopper {

struct RingPosition {
  int stage = 0;
  u32 phase;
  int scale_entry;  // Of the stage's first slice.

  // A split of K may start inside a chunk of scales.
  TS_INLINE RingPosition(const Arguments& args, u32 first_phase)
      : phase(first_phase), scale_entry(split_range(args).first * kSlices % kScaleChunk) {}

  TS_INLINE void advance(const Arguments& args) {
    if (++stage == args.stages) {
      stage = 0;
      phase ^= 1;
    }
    scale_entry += kSlices;
    if (scale_entry == args.shared.scale_entries) scale_entry = 0;
  }
  TS_INLINE void skip(const Arguments& args, int tiles) {
    const u32 ahead = stage + tiles;
    phase ^= ahead / args.stages & 1;
    stage = ahead % args.stages;
    if constexpr (Gemm::kBlockScaled)
      scale_entry = (scale_entry + tiles * kSlices) % args.shared.scale_entries;
  }
};

TS_INLINE int row_slice_bytes(const Arguments& args) { return tile_rows(args) * kRowBytes; }
constexpr int kColumnSliceBytes = kColumns * kRowBytes;

TS_INLINE int stage_offset(const Arguments& args, int stage) {
  return args.shared.stages + stage * args.shared.stage_bytes;
}
TS_INLINE u32 row_operand(const Arguments& args, int stage) {
  return ptx::shared_address(stage_offset(args, stage));
}
TS_INLINE u32 column_operand(const Arguments& args, int stage) {
  return row_operand(args, stage) + (Gemm::kFourBit ? args.shared.stage_bytes - kSlices * kColumnSliceBytes
                                                    : kSlices * row_slice_bytes(args));
}

// Multicast masks: a bit for the rank of each CTA that uses the same tile of W, or of A, as this one.
TS_INLINE u32 ranks_sharing_w(const Arguments& args) {
  return ((1U << args.cluster_m) - 1) << (ptx::cluster_rank() - m_in_cluster(args));
}
TS_INLINE u32 ranks_sharing_a(const Arguments& args) {
  u32 ranks = 0;
#pragma unroll 1
  for (int n = 0; n < args.cluster_n; ++n)
    ranks |= 1U << (ptx::cluster_rank() + (n - n_in_cluster()) * args.cluster_m);
  return ranks;
}

// Every consumer warp calls this and initialises some of the mbarriers. Spreading them over one warp's lanes
// would gain nothing, since the lanes' mbarrier.init run one after another.
TS_INLINE void init_ring_barriers(const Arguments& args, int warp) {
  const int readers = kMulticast ? args.cluster_m + args.cluster_n - 1 : 1;
  if (!ptx::elect()) return;
#pragma unroll 1
  for (int stage = warp; stage < args.stages; stage += kConsumerWarps) {
    // A warp that uses TMA arrives once. One that gathers rows or scales arrives in each lane.
    stage_full(stage).init(1 + (Gemm::kGathered ? 32 * kGatherWarps : 1) + (Gemm::kBlockScaled ? 32 : 0));
    stage_empty(stage).init(kTeamWarps * readers);
  }
}

}  // namespace tilesweep::hopper
