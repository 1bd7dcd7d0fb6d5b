// The arguments of the kernels that pack and unpack 4-bit weights, shared by host and device.
#pragma once

#include "kernels/common/four_bit.h"

namespace tilesweep::four_bit {

// W[matrices][n][k] in the standard form and in the packed one: see tilesweep_pack_args.
struct Weights {
  Layout layout;
  i64 matrices, n, k;
  i64 group;  // The columns that share a scale in the standard form.
  u8* codes;
  void* scales;
  u8* zeros;
  const float* global_scales;  // Null stands for 1.
  i64 rows_per_global_scale;
  u8* packed;
  float* row_scales;

  TS_INLINE constexpr i64 matrix_panels() const { return (n + kPanelRows - 1) / kPanelRows; }
  TS_INLINE constexpr i64 panel_records() const { return (k + kRecordK - 1) / kRecordK; }
  TS_INLINE constexpr i64 row_groups() const { return (k + group - 1) / group; }
};

constexpr int kCodeWords = kCodeBytes / 4;  // Of a record. Each is one thread's work.

// Some of the panels, counted through all the matrices.
struct Panels {
  Weights weights;
  i64 first, count;
};

// Each of these is one kernel. The FP4 formats need the first before the second.
struct FindRowScales : Panels {};
struct Pack : Panels {};
struct Unpack : Panels {};

}  // namespace tilesweep::four_bit
