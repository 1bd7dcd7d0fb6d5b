// The wgmma descriptors of a stage's operands, for one warpgroup.
#pragma once

#include "kernels/hopper/ring.cuh"

namespace tilesweep::hopper {

class StageOperands {
 public:
  TS_INLINE StageOperands(const Arguments& args, int stage, int team_warp)
      : rows_(in_descriptor(row_operand(args, stage)) + team_warp / 4 * kRowBlocks * kBlockStep),
        columns_(in_descriptor(column_operand(args, stage))),
        row_slice_step_(row_slice_bytes(args) / kUnit) {}

  // One wgmma: the `step`th 32 bytes of K, for one block of 64 rows.
  TS_INLINE void multiply(MmaAccumulator& acc, int row_block, int step, bool accumulate) const {
    const int slice = step / kSliceSteps;
    const u32 in_row = step % kSliceSteps * (kRowBytes / kSliceSteps / kUnit);
    const u32 rows = rows_ + slice * row_slice_step_ + row_block * kBlockStep;
    const u32 columns = columns_ + slice * (kColumnSliceBytes / kUnit);
    wgmma(acc, matrix_descriptor(rows + in_row), matrix_descriptor(columns + in_row), accumulate);
  }

 private:
  static constexpr int kUnit = 16;  // A matrix descriptor counts in units of 16 bytes.
  static constexpr int kBlockStep = kMmaRows * kRowBytes / kUnit;

  static TS_INLINE u32 in_descriptor(u32 address) {
    constexpr u32 kWithinCta = 0x3ffff;
    return (address & kWithinCta) / kUnit;
  }

  u32 rows_;
  u32 columns_;
  u32 row_slice_step_;
};

}  // namespace tilesweep::hopper
