// The arguments of the harness's kernels, shared by host and device. Each struct is one kernel.
#pragma once

#include "kernels/common/dtype.h"
#include "kernels/common/element.h"
#include "kernels/epilogue/activation.h"
#include "kernels/packing/jobs.h"

namespace tilesweep::harness {

constexpr int kThreads = 256;
constexpr int kScaleWidth = 128;

struct Matrix {
  void* data;
  i64 rows;
  i64 columns;
  i64 stride;
  DType type;
};

enum class Pattern : i32 {
  ones,
  centred,       // Uniform in (-1, 1).
  positive,      // Uniform in (0, 1).
  scales,        // Uniform in (0.5, 1).
  exact_a,       // 1 or -1, the same at both positions of a mirrored pair.
  opposite_a,    // 1 or -1, opposite at the two positions of a mirrored pair.
  exact_w,       // 1, 2, -1 or -2, opposite at the two positions of all but a few pairs in each row.
  exact_scales,  // 1 or 2, the same for both blocks of a mirrored pair.
  peaks,         // Small integers with one larger in each row, and some rows of zeros.
};

struct Fill {
  Matrix target;
  Pattern pattern;
  u32 seed;
  u32 mirrored;  // Columns pair up end to end within [0, mirrored), and within the rest.
  float gain;
};

// Makes 4-bit weights in the standard form, and their values.
struct FillFourBit {
  four_bit::Weights weights;
  // Of the activations' type for INT4, and bf16 for the FP4 formats, which it holds exactly. They leave out
  // NVFP4's global scales, of which each row gets one.
  Matrix values;
  Pattern pattern;  // exact_w, centred or positive.
  i32 exponent;     // MXFP4's weights are multiplied by 2 to this power.
};

// Makes packed records to time kernels on: random codes, and scales of an ordinary size.
struct FillRecords {
  four_bit::Layout layout;
  u32* words;
  i64 records;
};

// The scale of element (r, k) is data[(r >> row_shift) * row_stride + (k / kScaleWidth) * block_stride].
struct Scales {
  const float* data;  // Null if there are none.
  i64 row_stride;
  i32 row_shift;
  i32 block_stride;
};

constexpr int kReferenceTile = 128;
constexpr int kReferenceStep = 16;

// Adds A * W^T + bias to `output`, which is dense. Each block of the grid takes one slice of K of one tile.
struct Multiply {
  Matrix a;
  Matrix w;     // Of A's type, or bf16.
  Matrix bias;  // Its data may be null.
  Scales a_scales;
  Scales w_scales;
  float* output;
  i64 slice;  // A multiple of kReferenceStep.
  // If not null, `a.rows` counts the rows of the output, and this has the row of A and of its scales for
  // each.
  const i32* a_rows;
};

// Applies a gated activation to dense rows that hold `columns` gates and then as many ups.
struct Activate {
  Activation activation;
  const float* input;
  float* output;
  i64 rows;
  i64 columns;
};

// Raises each of `peaks`, the bits of a float, to the largest magnitude among the elements that share a
// scale.
struct FindPeaks {
  Matrix input;
  u32* peaks;
  i32 per_block;  // Otherwise a row has one scale.
};

// Writes the quantised elements, as floats, and their scales.
struct Quantize {
  FindPeaks source;
  DType quantized;
  float* values;
  float* scales;
};

constexpr int kChecksumLanes = 32;  // Spreads the atomic additions.

// It starts as all zeros.
struct Report {
  // The largest ~(position << 16 | half of the bits found there), which is that of the first bad position.
  u64 first_bad[2];
  u64 bad_count;
  u64 checksum[kChecksumLanes];
};

// Checks an output, and that its padding and the `guard` elements before and after it are still poisoned.
// Positions count from the start of the first guard.
struct Compare {
  Matrix output;
  const float* expected;  // Dense.
  i64 written_rows;
  i64 guard;
  u32 poison;
  float relative;
  float absolute;
  i32 wants_checksum;
  Report* report;
};

// Notes the time in nanoseconds, after waiting if asked.
struct Stamp {
  u64* time;
  u64 wait_ns;
};

// Reads memory, which leaves the cache clean and holding nothing else.
struct Evict {
  const u64* words;
  i64 count;
  u64* sink;
};

}  // namespace tilesweep::harness
