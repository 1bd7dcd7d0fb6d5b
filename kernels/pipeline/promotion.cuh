// FP8 tensor cores keep only about 14 bits of a sum. So each unit, one slice of one row block, is summed from
// zero and then added in FP32. Up to kPartials units are in flight while an earlier one is added.
//
// A K tile's last unit is left running, so that the wait for the next stage and its scales can pass
// meanwhile. It is the only one in flight then, and is waited for in full: ptxas serialises every product of
// a loop that carries more.
#pragma once

#include "kernels/pipeline/block_scales.cuh"
#include "kernels/pipeline/operands.cuh"

namespace tilesweep::hopper {

class Promotion {
 public:
  // Takes over from the last K tile, if `Follows`, and calls `release_last` once that tile's stage is free.
  template <bool Follows, typename Release>
  TS_DEVICE void multiply(Accumulator& sums, const StageOperands& operands, const ScaleEntry& first_scales,
                          int team_warp, Release&& release_last) {
    const SliceScales last_scales = scales_[kLastUnit];
    if constexpr (kBlockScaled) {
#pragma unroll
      for (int unit = 0; unit < kUnits; ++unit)
        scales_[unit] =
            SliceScales(first_scales.after(unit / kRowBlocks), slab_row(team_warp, unit % kRowBlocks));
    }
    // With one set of sums the tensor cores stand idle until the next start, so nothing else comes before it.
    if constexpr (Follows) {
      ptx::mma_wait<0>();
      if constexpr (kSets > 1) release_last();
      if constexpr (kLastUnit % kSets == 0) add<kLastUnit>(sums, last_scales);
    }
    start(operands, 0);
    if constexpr (Follows) {
      if constexpr (kSets == 1) release_last();
      if constexpr (kLastUnit % kSets != 0) add<kLastUnit>(sums, last_scales);
    }
    add_from<0>(sums, operands);
  }

  // Afterwards the last K tile's stage is free.
  TS_DEVICE void finish(Accumulator& sums) {
    ptx::mma_wait<0>();
    add<kLastUnit>(sums, scales_[kLastUnit]);
  }

 private:
  static constexpr int kUnits = kSlices * kRowBlocks;
  static constexpr int kLastUnit = kUnits - 1;
  static constexpr int kSets = kFp8 ? kPartials : 1;

  // Adds `Unit` and all after it but the last. Each is started as soon as its set of sums is free.
  template <int Unit>
  TS_DEVICE void add_from(Accumulator& sums, const StageOperands& operands) {
    constexpr int kStarted = Unit + kSets < kUnits ? Unit + kSets : kUnits;
#pragma unroll
    for (int unit = Unit == 0 ? 1 : Unit + kSets - 1; unit < kStarted; ++unit) start(operands, unit);
    if constexpr (Unit < kLastUnit) {
      ptx::mma_wait<kStarted - Unit - 1>();
      add<Unit>(sums, scales_[Unit]);
      add_from<Unit + 1>(sums, operands);
    }
  }

  TS_DEVICE void start(const StageOperands& operands, int unit) {
    ptx::Sums& partial = partials_[unit % kSets];
    partial.pin();
    ptx::mma_begin();
#pragma unroll
    for (int i = 0; i < kSliceSteps; ++i)
      operands.multiply(partial, unit % kRowBlocks, unit / kRowBlocks * kSliceSteps + i, i > 0);
    ptx::mma_commit();
  }

  template <int Unit>
  TS_DEVICE void add(Accumulator& sums, const SliceScales& scales) {
    ptx::Sums& total = sums[Unit % kRowBlocks];
    ptx::Sums& partial = partials_[Unit % kSets];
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

  ptx::Sums partials_[kSets];
  SliceScales scales_[kUnits];
};

}  // namespace tilesweep::hopper
