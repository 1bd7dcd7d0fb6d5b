// The MMA policy for 16-bit inputs: wgmma reads both operands from shared memory, and accumulates straight
// into the tile's accumulators. kernels/hopper/consumer.cuh has the interface.
#pragma once

#include "kernels/hopper/block_scales.cuh"
#include "kernels/hopper/operands.cuh"

namespace tilesweep::hopper {

class DirectMma {
 public:
  static constexpr bool kPeelsFirstKTile = false;
  static constexpr float kAccumulatorScale = 1;

  template <bool Follows, typename Release>
  TS_INLINE void multiply(Accumulators& acc, const StageOperands& operands, const ScaleEntry& /*scales*/,
                          int /*team_warp*/, int steps, Release&& release_previous) {
    issue(acc, operands, steps);
    if constexpr (Follows) {
      wgmma_wait<1>();
      release_previous();
    }
  }

  TS_INLINE void finish(Accumulators& acc) {
    wgmma_wait<0>();
#pragma unroll
    for (int block = 0; block < kRowBlocks; ++block) acc[block].fence_registers();
  }

 private:
  static TS_INLINE void issue(Accumulators& acc, const StageOperands& operands, int steps) {
    if (steps >= kSteps) {
      wgmma_fence();
#pragma unroll
      for (int i = 0; i < kSteps * kRowBlocks; ++i)
        operands.multiply(acc[i % kRowBlocks], i % kRowBlocks, i / kRowBlocks, true);
      wgmma_commit();
      return;
    }
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      wgmma_fence();
#pragma unroll
      for (int block = 0; block < kRowBlocks; ++block) operands.multiply(acc[block], block, step, true);
      wgmma_commit();
    }
  }
};

}  // namespace tilesweep::hopper
