// The consumers' K loop: multiplies the ring's tiles into FP32 sums.
#pragma once

#include "kernels/pipeline/promotion.cuh"

namespace tilesweep::hopper {

class Consumer {
 public:
  TS_DEVICE Consumer(const Arguments& args, int team_warp)
      : args_(args),
        team_warp_(team_warp),
        releases_(kMulticast ? (ranks_sharing_a(args) | ranks_sharing_w(args)) >> ptx::lane() & 1
                             : ptx::lane() == 0),
        position_(args, 0) {}

  // Adds to what `sums` holds.
  TS_DEVICE void multiply_tile(Accumulator& sums, KRange range) {
    const Tail tail =
        kHostTail.number != 0 ? Tail{kHostTail.has_hot_loop, kHostTail.number} : KLoopTail::of(range.count);
#pragma unroll
    for (int block = 0; block < kRowBlocks; ++block) sums[block].pin();
    held_stage_ = -1;
    Promotion promotion;
    // One K tile stands outside the hot loop and the drain: the first if promotion is carried, or else the
    // last.
    if constexpr (kCarriesPromotion) take_k_tile<false>(sums, promotion, kSteps);

    if (tail.has_hot_loop) {
      int left = range.count;
#pragma unroll 1
      do {
#pragma unroll
        for (int i = 0; i < KLoopTail::kDepth; ++i) take_k_tile(sums, promotion, kSteps);
        left -= KLoopTail::kDepth;
      } while (left > KLoopTail::kDepth);
    }
    const int k_left = args_.k - (range.first + range.count - 1) * kBlockK;
    const int last_steps = kPeelRemainder ? (k_left + kStepK - 1) / kStepK : kSteps;
    KLoopTail::dispatch({false, tail.number}, [&](auto drain) {
#pragma unroll
      for (int i = 1; i < drain.kNumber; ++i) take_k_tile(sums, promotion, kSteps);
    });
    if constexpr (!kCarriesPromotion) take_k_tile(sums, promotion, last_steps);

    if constexpr (kCarriesPromotion) promotion.finish(sums), release(held_stage_);
    if constexpr (kCarry && !kFp8) finish_products(sums, held_stage_);
  }

  // Takes part in the ring, but multiplies nothing: for a warpgroup whose rows all lie past the end of M
  // or of a group.
  TS_DEVICE void idle_through_tile(KRange range) {
#pragma unroll 1
    for (int left = range.count; left > 0; --left, position_.advance(args_)) {
      stage_full(position_.stage).wait(position_.phase);
      release(position_.stage);
    }
  }

  // Passes over a tile that the other team takes.
  TS_DEVICE void skip_tile(KRange range) { position_.skip(args_, range.count); }

 private:
  static constexpr int kSteps = kSlices * kSliceSteps;
  static constexpr int kStepK = kSliceK / kSliceSteps;
  static constexpr bool kCarriesPromotion = kCarry && kFp8;

  template <bool Follows = kCarry>
  TS_DEVICE void take_k_tile(Accumulator& sums, Promotion& promotion, int steps) {
    const int stage = position_.stage;
    const StageOperands operands(args_, stage, team_warp_);
    const ScaleEntry scales(args_, position_.scale_entry);
    stage_full(stage).wait(position_.phase);
    position_.advance(args_);
    if constexpr (kFp8) {
      promotion.multiply<Follows>(sums, operands, scales, team_warp_, [&] { release(held_stage_); });
      held_stage_ = stage;
      if constexpr (!kCarry) promotion.finish(sums), release(stage);
    } else {
      multiply_in_place(sums, operands, steps);
      if constexpr (kCarry) {
        ptx::mma_wait<1>();
        if (held_stage_ >= 0) release(held_stage_);
        held_stage_ = stage;
      } else {
        finish_products(sums, stage);
      }
    }
  }

  static TS_DEVICE void multiply_in_place(Accumulator& sums, const StageOperands& operands, int steps) {
    if (steps >= kSteps) {
      ptx::mma_begin();
#pragma unroll
      for (int i = 0; i < kSteps * kRowBlocks; ++i)
        operands.multiply(sums[i % kRowBlocks], i % kRowBlocks, i / kRowBlocks, true);
      ptx::mma_commit();
      return;
    }
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      ptx::mma_begin();
#pragma unroll
      for (int block = 0; block < kRowBlocks; ++block) operands.multiply(sums[block], block, step, true);
      ptx::mma_commit();
    }
  }

  TS_DEVICE void finish_products(Accumulator& sums, int stage) const {
    ptx::mma_wait<0>();
#pragma unroll
    for (int block = 0; block < kRowBlocks; ++block) sums[block].pin();
    release(stage);
  }

  // Lane r tells the CTA of rank r, be it this one: a branch here slows the FP8 loop.
  TS_DEVICE void release(int stage) const {
    if constexpr (kBlockScaled) __syncwarp();  // All lanes have read their scales.
    if (releases_) kMulticast ? stage_empty(stage).arrive_at(ptx::lane()) : stage_empty(stage).arrive();
  }

  const Arguments& args_;
  int team_warp_;
  bool releases_;
  RingPosition position_;
  int held_stage_ = -1;
};

}  // namespace tilesweep::hopper
