// The MMA policy for FP8. kernels/hopper/consumer.cuh has the interface.
//
// FP8 wgmma accumulates with only about 14 bits of precision. So each unit, which is one slice of one row
// block, is accumulated from zero in partial accumulators. Those are then promoted: scaled and added to the
// FP32 accumulators by ordinary instructions. Up to kPartials units are in flight meanwhile.
//
// Under kCarry a K tile's last unit stays in flight, which hides the wait for the next stage and its scales.
// It is then the only unit in flight, and the next K tile starts with wait_group 0. If more than one crosses
// a loop iteration, ptxas serialises every wgmma of the loop.
#pragma once

#include "kernels/hopper/block_scales.cuh"
#include "kernels/hopper/operands.cuh"

namespace tilesweep::hopper {

class PromotedMma {
 public:
  // Promotion reads the previous K tile's partial accumulators, which the first K tile does not have.
  static constexpr bool kPeelsFirstKTile = kCarry;
  static constexpr float kAccumulatorScale = 1;

  template <bool Follows, typename Release>
  TS_INLINE void multiply(Accumulators& acc, const StageOperands& operands, const ScaleEntry& first_scales,
                          int team_warp, int /*steps*/, Release&& release_previous) {
    const SliceScales previous_scales = scales_[kLastUnit];
    if constexpr (Gemm::kBlockScaled) {
#pragma unroll
      for (int unit = 0; unit < kUnits; ++unit)
        scales_[unit] =
            SliceScales(first_scales.after(unit / kRowBlocks), warp_first_row(team_warp, unit % kRowBlocks));
    }
    // With one set of partial accumulators the tensor cores are idle until the next issue, so the release
    // comes after it.
    if constexpr (Follows) {
      wgmma_wait<0>();
      if constexpr (kSets > 1) release_previous();
      if constexpr (kLastUnit % kSets == 0) promote<kLastUnit>(acc, previous_scales);
    }
    issue(operands, 0);
    if constexpr (Follows) {
      if constexpr (kSets == 1) release_previous();
      if constexpr (kLastUnit % kSets != 0) promote<kLastUnit>(acc, previous_scales);
    }
    promote_from<0>(acc, operands);
  }

  TS_INLINE void finish(Accumulators& acc) {
    wgmma_wait<0>();
    promote<kLastUnit>(acc, scales_[kLastUnit]);
  }

 private:
  static constexpr int kUnits = kSlices * kRowBlocks;
  static constexpr int kLastUnit = kUnits - 1;
  static constexpr int kSets = Gemm::kFp8 ? kPartials : 1;

  // Promotes `Unit` and all later units but the last. Each unit is issued as soon as its set of partial
  // accumulators is free.
  template <int Unit>
  TS_INLINE void promote_from(Accumulators& acc, const StageOperands& operands) {
    constexpr int kIssued = Unit + kSets < kUnits ? Unit + kSets : kUnits;
#pragma unroll
    for (int unit = Unit == 0 ? 1 : Unit + kSets - 1; unit < kIssued; ++unit) issue(operands, unit);
    if constexpr (Unit < kLastUnit) {
      wgmma_wait<kIssued - Unit - 1>();
      promote<Unit>(acc, scales_[Unit]);
      promote_from<Unit + 1>(acc, operands);
    }
  }

  TS_INLINE void issue(const StageOperands& operands, int unit) {
    MmaAccumulator& partial = partials_[unit % kSets];
    partial.fence_registers();
    wgmma_fence();
#pragma unroll
    for (int i = 0; i < kSliceSteps; ++i)
      operands.multiply(partial, unit % kRowBlocks, unit / kRowBlocks * kSliceSteps + i, i > 0);
    wgmma_commit();
  }

  template <int Unit>
  TS_INLINE void promote(Accumulators& acc, const SliceScales& scales) {
    MmaAccumulator& total = acc[Unit % kRowBlocks];
    MmaAccumulator& partial = partials_[Unit % kSets];
    partial.fence_registers();
#pragma unroll
    for (int group = 0; group < kColumnGroups; ++group) {
      const float4 scale = Gemm::kBlockScaled ? scales.of(group) : float4{1, 1, 1, 1};
      const float factors[] = {scale.x, scale.y, scale.z, scale.w};
#pragma unroll
      for (int i = 0; i < 4; ++i) total.value[4 * group + i] += factors[i] * partial.value[4 * group + i];
    }
    total.fence_registers();  // If the compiler delayed the additions, it would have to copy `partial`.
  }

  MmaAccumulator partials_[kSets];
  SliceScales scales_[kUnits];
};

}  // namespace tilesweep::hopper
