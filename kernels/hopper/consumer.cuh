// The consumers' main loop: waits for each stage, multiplies it into FP32 accumulators and releases it.
//
// An MMA policy issues the instructions for one K tile, and so decides how operands reach the tensor cores:
//
//   multiply<Follows>(acc, operands, scales, team_warp, steps, release_previous)
//                       Issues `steps` steps of K. With `Follows`, the previous K tile's MMAs may still be in
//                       flight, and it calls `release_previous` once they are done.
//   finish(acc)         Waits for all MMAs. Afterwards `acc` is complete and the last stage is free.
//   kPeelsFirstKTile    Whether the first K tile must be multiplied without `Follows`.
//   kAccumulatorScale   What the accumulators must be multiplied by at the end.
#pragma once

#include "kernels/hopper/direct_mma.cuh"
#include "kernels/hopper/promoted_mma.cuh"

namespace tilesweep::hopper {

class UnpackingMma;  // See kernels/gemm_hopper_4bit.cu.
using Mma = Conditional<Gemm::kFourBit, UnpackingMma, Conditional<Gemm::kFp8, PromotedMma, DirectMma>>;

class Consumer {
 public:
  TS_INLINE Consumer(const Arguments& args, int team_warp)
      : args_(args),
        team_warp_(team_warp),
        releases_(kMulticast ? (ranks_sharing_a(args) | ranks_sharing_w(args)) >> ptx::lane() & 1
                             : ptx::lane() == 0),
        position_(args, 0) {}

  // Adds the K tiles of `range` to `acc`.
  TS_INLINE void multiply_tile(Accumulators& acc, KRange range) {
    const Tail tail =
        kHostTail.number != 0 ? Tail{kHostTail.has_hot_loop, kHostTail.number} : KLoopTail::of(range.count);
#pragma unroll
    for (int block = 0; block < kRowBlocks; ++block) acc[block].fence_registers();
    held_stage_ = -1;
    Mma mma;
    // One K tile is peeled off the hot loop and the drain: the first if the policy asks for that, or else the
    // last.
    if constexpr (Mma::kPeelsFirstKTile) multiply_k_tile<false>(acc, mma, kSteps);

    if (tail.has_hot_loop) {
      int left = range.count;
#pragma unroll 1
      do {
#pragma unroll
        for (int i = 0; i < KLoopTail::kDepth; ++i) multiply_k_tile(acc, mma, kSteps);
        left -= KLoopTail::kDepth;
      } while (left > KLoopTail::kDepth);
    }
    const int k_left = args_.k - (range.first + range.count - 1) * kBlockK;
    const int last_steps = kPeelRemainder || Gemm::kFourBit ? (k_left + kStepK - 1) / kStepK : kSteps;
    KLoopTail::dispatch({false, tail.number}, [&](auto drain) {
#pragma unroll
      for (int i = 1; i < drain.kNumber; ++i) multiply_k_tile(acc, mma, kSteps);
    });
    if constexpr (!Mma::kPeelsFirstKTile) multiply_k_tile(acc, mma, last_steps);

    if constexpr (kCarry) mma.finish(acc), release(held_stage_);
  }

  // Waits for and releases the tile's stages without multiplying, for a warpgroup whose rows all lie past the
  // end of M or of a group.
  TS_INLINE void release_tile_unused(KRange range) {
#pragma unroll 1
    for (int left = range.count; left > 0; --left, position_.advance(args_)) {
      stage_full(position_.stage).wait(position_.phase);
      release(position_.stage);
    }
  }

  // Passes over a tile that the other team takes.
  TS_INLINE void skip_tile(KRange range) { position_.skip(args_, range.count); }

 private:
  template <bool Follows = kCarry>
  TS_INLINE void multiply_k_tile(Accumulators& acc, Mma& mma, int steps) {
    const int stage = position_.stage;
    const StageOperands operands(args_, stage, team_warp_);
    const ScaleEntry scales(args_, position_.scale_entry);
    stage_full(stage).wait(position_.phase);
    if constexpr (Gemm::kGathered) ptx::fence_proxy_async();  // wgmma reads what cp.async wrote.
    position_.advance(args_);
    mma.multiply<Follows>(acc, operands, scales, team_warp_, steps, [&] {
      if (Mma::kPeelsFirstKTile || held_stage_ >= 0) release(held_stage_);
    });
    held_stage_ = stage;
    if constexpr (!kCarry) mma.finish(acc), release(stage);
  }

  // Lane r arrives on the empty barrier of the CTA with rank r. It uses the remote arrival for its own CTA
  // too, because a branch here slows the FP8 loop.
  TS_INLINE void release(int stage) const {
    if constexpr (Gemm::kBlockScaled) __syncwarp();  // All lanes have read their scales.
    if (releases_) kMulticast ? stage_empty(stage).arrive_at(ptx::lane()) : stage_empty(stage).arrive();
  }

  const Arguments& args_;
  int team_warp_;
  bool releases_;
  RingPosition position_;
  int held_stage_ = -1;
};

}  // namespace tilesweep::hopper
