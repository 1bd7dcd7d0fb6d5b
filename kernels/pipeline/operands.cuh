// A stage's operands, as one warpgroup multiplies them.
#pragma once

#include "kernels/pipeline/ring.cuh"

namespace tilesweep::hopper {

class StageOperands {
 public:
  TS_DEVICE StageOperands(const Arguments& args, int stage, int team_warp)
      : rows_(in_descriptor(row_operand(args, stage)) + team_warp / 4 * kRowBlocks * kBlockStep),
        columns_(in_descriptor(column_operand(args, stage))),
        row_slice_step_(row_slice_bytes(args) / kUnit) {}

  // One product: the `step`th 32 bytes of K, for one block of rows.
  TS_DEVICE void multiply(ptx::Sums& sums, int row_block, int step, bool keep) const {
    const int slice = step / kSliceSteps;
    const u32 in_row = step % kSliceSteps * (kRowBytes / kSliceSteps / kUnit);
    const u32 rows = rows_ + slice * row_slice_step_ + row_block * kBlockStep;
    const u32 columns = columns_ + slice * (kColumnSliceBytes / kUnit);
    ptx::mma(sums, ptx::operand_at(rows + in_row), ptx::operand_at(columns + in_row), keep);
  }

 private:
  static constexpr int kUnit = 16;  // A matrix descriptor counts in these many bytes.
  static constexpr int kBlockStep = kMmaRows * kRowBytes / kUnit;

  static TS_DEVICE u32 in_descriptor(u32 address) {
    constexpr u32 kWithinCta = 0x3ffff;
    return (address & kWithinCta) / kUnit;
  }

  u32 rows_;
  u32 columns_;
  u32 row_slice_step_;
};

}  // namespace tilesweep::hopper
