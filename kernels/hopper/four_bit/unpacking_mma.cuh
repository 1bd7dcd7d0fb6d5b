// The MMA policy for 4-bit weights. kernels/hopper/consumer.cuh has the interface.
//
// W is the row operand, which wgmma may take from registers. A unit is one slice of one row block. While the
// MMAs of one unit run, the next is unpacked into a second set of registers, and the one after that is read
// from shared memory.
#pragma once

#include "kernels/hopper/block_scales.cuh"
#include "kernels/hopper/four_bit/packed_producer.cuh"
#include "kernels/hopper/four_bit/unpack.cuh"
#include "kernels/hopper/operands.cuh"

namespace tilesweep::hopper {

static_assert(kSwap && kCarry && kSlices % 2 == 0);

class UnpackingMma {
 public:
  static constexpr bool kPeelsFirstKTile = false;
  static constexpr float kAccumulatorScale = (u64{1} << (kWeightShift + 13)) * 0x1p-13F;

  template <bool Follows, typename Release>
  TS_INLINE void multiply(Accumulators& acc, const StageOperands& operands, const ScaleEntry& /*scales*/,
                          int team_warp, int steps, Release&& release_previous) {
    const auto read = [&](int unit) {
      const int slice = unit / kRowBlocks;
      const int row = min(warp_first_row(team_warp, unit % kRowBlocks), operands.rows() - kWarpRows);
      return PackedSlice(operands.offset() + row / kWarpRows * kPanelTileBytes + slice / 2 * kRecordBytes,
                         slice % 2, slice < 2 || slice * kSliceSteps < steps);
    };
    PackedSlice next = read(0);
#pragma unroll
    for (int unit = 0; unit < kUnits; ++unit) {
      const PackedSlice packed = next;
      if (unit + 1 < kUnits) next = read(unit + 1);
      wgmma_wait<1>();
      if (unit == 1) release_previous();
      RowFragment(&fragments)[kSliceSteps] = fragments_[unit % 2];
#pragma unroll
      for (int step = 0; step < kSliceSteps; ++step)
        packed.unpack(step, fragments[step]), fragments[step].fence_registers();
      wgmma_fence();
#pragma unroll
      for (int step = 0; step < kSliceSteps; ++step)
        wgmma(acc[unit % kRowBlocks], fragments[step],
              operands.columns(unit / kRowBlocks * kSliceSteps + step));
      wgmma_commit();
    }
  }

  TS_INLINE void finish(Accumulators& acc) {
    wgmma_wait<0>();
#pragma unroll
    for (int block = 0; block < kRowBlocks; ++block) acc[block].fence_registers();
  }

 private:
  static constexpr int kUnits = kSlices * kRowBlocks;

  RowFragment fragments_[2][kSliceSteps];
};

}  // namespace tilesweep::hopper
