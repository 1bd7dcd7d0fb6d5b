// The wgmma descriptors of a stage's operands, for one warpgroup.
#pragma once

#include "kernels/hopper/ring.cuh"

namespace tilesweep::hopper {

class StageOperands {
 public:
  TS_INLINE StageOperands(const Arguments& args, int stage, int team_warp)
      : rows_(in_descriptor(row_operand(args, stage)) + team_warp / 4 * kRowBlocks * kBlockStep),
        columns_(in_descriptor(column_operand(args, stage))),
        row_slice_step_(row_slice_bytes(args) / kUnit),
        offset_(stage_offset(args, stage)),
        tile_rows_(tile_rows(args)) {}

  // For a policy that reads the row operand itself: where it is in shared memory, and its height.
  TS_INLINE int offset() const { return offset_; }
  TS_INLINE int rows() const { return tile_rows_; }
  TS_INLINE u64 columns(int step) const {
    return matrix_descriptor(columns_ + step / kSliceSteps * (kColumnSliceBytes / kUnit) + in_row(step));
  }

  // One wgmma: the `step`th 32 bytes of K, for one block of 64 rows.
  TS_INLINE void multiply(MmaAccumulator& acc, int row_block, int step, bool accumulate) const {
    const u32 rows = rows_ + step / kSliceSteps * row_slice_step_ + row_block * kBlockStep;
    wgmma(acc, matrix_descriptor(rows + in_row(step)), columns(step), accumulate);
  }

 private:
  static constexpr int kUnit = 16;  // A matrix descriptor counts in units of 16 bytes.
  static constexpr int kBlockStep = kMmaRows * kRowBytes / kUnit;

  static TS_INLINE u32 in_row(int step) { return step % kSliceSteps * (kRowBytes / kSliceSteps / kUnit); }
  static TS_INLINE u32 in_descriptor(u32 address) {
    constexpr u32 kWithinCta = 0x3ffff;
    return (address & kWithinCta) / kUnit;
  }

  u32 rows_;
  u32 columns_;
  u32 row_slice_step_;
  int offset_;
  int tile_rows_;
};

}  // namespace tilesweep::hopper
