// The consumers' K loop: multiplies the ring's tiles into FP32 sums.
#pragma once

#include "kernels/pipeline/block_scales.cuh"
#include "kernels/pipeline/ring.cuh"

namespace tilesweep::hopper {

class Consumer {
 public:
  TS_DEVICE Consumer(const Arguments& args, int team_warp)
      : args_(args),
        team_warp_(team_warp),
        releases_(kMulticast ? (ranks_sharing_a(args) | ranks_sharing_w(args)) >> ptx::lane() & 1
                             : ptx::lane() == 0) {}

  TS_DEVICE void multiply_tile(Accumulator& sums) {
    const KRange range = k_range(args_);
    const Tail tail =
        kHostTail.number != 0 ? Tail{kHostTail.has_hot_loop, kHostTail.number} : KLoopTail::of(range.count);
#pragma unroll
    for (int block = 0; block < kRowBlocks; ++block) sums[block].clear();
    held_stage_ = -1;

    if (tail.has_hot_loop) {
      int left = range.count;
#pragma unroll 1
      do {
#pragma unroll
        for (int i = 0; i < KLoopTail::kDepth; ++i) take_k_tile(sums, kSteps);
        left -= KLoopTail::kDepth;
      } while (left > KLoopTail::kDepth);
    }
    const int k_left = args_.k - (range.first + range.count - 1) * kBlockK;
    const int last_steps = kPeelRemainder ? (k_left + kStepK - 1) / kStepK : kSteps;
    KLoopTail::dispatch({false, tail.number}, [&](auto drain) {
#pragma unroll
      for (int i = 1; i < drain.kNumber; ++i) take_k_tile(sums, kSteps);
    });
    take_k_tile(sums, last_steps);

    if constexpr (kHoldStage) finish_products(sums, held_stage_);
  }

  // Takes part in the ring, but multiplies nothing: for a warpgroup whose rows all lie past the end of a
  // group.
  TS_DEVICE void idle_through_tile() {
#pragma unroll 1
    for (int left = k_range(args_).count; left > 0; --left, position_.advance(args_)) {
      stage_full(position_.stage).wait(position_.phase);
      release(position_.stage);
    }
  }

  // Passes over a tile that the other team takes.
  TS_DEVICE void skip_tile() { position_.skip(args_, k_range(args_).count); }

 private:
  static constexpr int kSliceSteps = 4;  // One product covers 32 bytes of K.
  static constexpr int kSteps = kSlices * kSliceSteps;
  static constexpr int kStepK = kSliceK / kSliceSteps;
  // Leaving one K tile's products in flight keeps the tensor cores busy, but takes a stage from the producer.
  // Warpgroups with large tiles fill each other's gaps, and are better off with the stage.
  static constexpr bool kHoldStage = !kFp8 && (kTeamWarps == 4 || kRowBlocks * kColumns < 128);

  // Where a stage's operands start, in the 16-byte units of a matrix descriptor.
  struct Operands {
    u32 rows;
    u32 columns;
    int scale_entry;
  };

  TS_DEVICE void take_k_tile(Accumulator& sums, int steps) {
    constexpr u32 kWithinCta = 0x3ffff;
    const int stage = position_.stage;
    const u32 first_row = team_warp_ / 4 * kRowBlocks * kMmaRows;
    const Operands operands{((row_operand(args_, stage) & kWithinCta) + first_row * kRowBytes) / 16,
                            (column_operand(args_, stage) & kWithinCta) / 16, position_.scale_entry};
    stage_full(stage).wait(position_.phase);
    position_.advance(args_);
    if constexpr (kFp8) {
      multiply_and_promote(sums, operands);
      release(stage);
    } else {
      multiply_in_place(sums, operands, steps);
      if constexpr (kHoldStage) {
        ptx::mma_wait<1>();
        if (held_stage_ >= 0) release(held_stage_);
        held_stage_ = stage;
      } else {
        finish_products(sums, stage);
      }
    }
  }

  TS_DEVICE void multiply_step(ptx::Sums& sums, Operands operands, int row_block, int step, bool keep) const {
    const int slice = step / kSliceSteps;
    const u32 in_row = step % kSliceSteps * (kRowBytes / kSliceSteps / 16);
    const u32 rows =
        operands.rows + slice * (row_slice_bytes(args_) / 16) + row_block * (kMmaRows * kRowBytes / 16);
    const u32 columns = operands.columns + slice * (kColumnSliceBytes / 16);
    ptx::mma(sums, ptx::operand_at(rows + in_row), ptx::operand_at(columns + in_row), keep);
  }

  TS_DEVICE void multiply_in_place(Accumulator& sums, Operands operands, int steps) const {
    if (steps >= kSteps) {
      ptx::mma_begin();
#pragma unroll
      for (int i = 0; i < kSteps * kRowBlocks; ++i)
        multiply_step(sums[i % kRowBlocks], operands, i % kRowBlocks, i / kRowBlocks, true);
      ptx::mma_commit();
      return;
    }
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      ptx::mma_begin();
#pragma unroll
      for (int block = 0; block < kRowBlocks; ++block)
        multiply_step(sums[block], operands, block, step, true);
      ptx::mma_commit();
    }
  }

  // FP8 tensor cores keep only about 14 bits of a sum. So each unit, one slice of one row block, is summed
  // from zero and then added in FP32. Up to kPartials units are in flight while an earlier one is added.
  static constexpr int kUnits = kSlices * kRowBlocks;
  struct Promotion {
    ptx::Sums partials[kFp8 ? kPartials : 1];
    SliceScales scales[kUnits];
  };

  TS_DEVICE void multiply_and_promote(Accumulator& sums, Operands operands) const {
    Promotion promotion;
    if constexpr (kBlockScaled) {
#pragma unroll
      for (int unit = 0; unit < kUnits; ++unit) {
        promotion.scales[unit] = SliceScales(args_, operands.scale_entry + unit / kRowBlocks,
                                             slab_row(team_warp_, unit % kRowBlocks));
      }
    }
    promote_from<0>(sums, promotion, operands);
    if constexpr (kBlockScaled) __syncwarp();  // All lanes have read their scales.
  }

  template <int Unit>
  TS_DEVICE void promote_from(Accumulator& sums, Promotion& promotion, Operands operands) const {
    if constexpr (kFp8 && Unit < kUnits) {
      constexpr int kSets = kFp8 ? kPartials : 1;
      constexpr int kStarted = Unit + kSets < kUnits ? Unit + kSets : kUnits;
#pragma unroll
      for (int unit = Unit == 0 ? 0 : Unit + kSets - 1; unit < kStarted; ++unit) {
        start_unit(promotion.partials[unit % kSets], operands, unit);
      }
      ptx::mma_wait<kStarted - Unit - 1>();
      add_unit(sums[Unit % kRowBlocks], promotion.partials[Unit % kSets], promotion.scales[Unit]);
      promote_from<Unit + 1>(sums, promotion, operands);
    }
  }

  TS_DEVICE void start_unit(ptx::Sums& partial, Operands operands, int unit) const {
    partial.pin();
    ptx::mma_begin();
#pragma unroll
    for (int i = 0; i < kSliceSteps; ++i) {
      multiply_step(partial, operands, unit % kRowBlocks, unit / kRowBlocks * kSliceSteps + i, i > 0);
    }
    ptx::mma_commit();
  }

  static TS_DEVICE void add_unit(ptx::Sums& total, ptx::Sums& partial, const SliceScales& scales) {
    partial.pin();
#pragma unroll
    for (int group = 0; group < kColumnGroups; ++group) {
      const float4 scale = kBlockScaled ? scales.of(group) : float4{1, 1, 1, 1};
      const float factors[] = {scale.x, scale.y, scale.z, scale.w};
#pragma unroll
      for (int i = 0; i < 4; ++i) total.value[4 * group + i] += factors[i] * partial.value[4 * group + i];
    }
    total.pin();  // An addition that the compiler put off would need a copy of `partial`.
  }

  TS_DEVICE void finish_products(Accumulator& sums, int stage) const {
    ptx::mma_wait<0>();
#pragma unroll
    for (int block = 0; block < kRowBlocks; ++block) sums[block].pin();
    release(stage);
  }

  // Lane r tells the CTA of rank r, be it this one: a branch here slows the FP8 loop.
  TS_DEVICE void release(int stage) const {
    if (releases_) kMulticast ? stage_empty(stage).arrive_at(ptx::lane()) : stage_empty(stage).arrive();
  }

  const Arguments& args_;
  int team_warp_;
  bool releases_;
  RingPosition position_{0, 0};
  int held_stage_ = -1;
};

}  // namespace tilesweep::hopper
