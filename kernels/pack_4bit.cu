// Converts 4-bit weights between the standard form and the packed one, on CUDA, HIP and the CPU. JOB names
// the kernel to compile: a struct of packing/jobs.h.
#include "kernels/harness/portable.h"
#include "kernels/packing/jobs.h"

namespace tilesweep::four_bit {

// A panel's rows in the standard form.
struct PanelRows {
  TS_INLINE PanelRows(const Weights& w, i64 panel) {
    const i64 in_matrix = panel % w.matrix_panels() * kPanelRows;
    first = panel / w.matrix_panels() * w.n + in_matrix;
    count = static_cast<int>(harness::smaller(w.n - in_matrix, kPanelRows));
  }

  i64 first;
  int count;
};

TS_INLINE int clamp(int value, int low, int high) { return value < low ? low : value > high ? high : value; }

TS_INLINE bool is_block_of_zeros(const Weights& w, i64 row, i64 block) {
  for (i64 k = block * w.group; k < harness::smaller((block + 1) * w.group, w.k); ++k) {
    if ((w.codes[row * w.k + k] & 7) != 0) return false;
  }
  return true;
}

// The largest scale of a row of MXFP4. That of a block of zeros is arbitrary, and must not push the real
// weights out of fp16's range. It counts up to a limit all the same, so that the usual ones can be unpacked.
TS_INLINE int largest_exponent(const Weights& w, i64 row) {
  constexpr int kMostAboveWeights = 12;
  int of_all = 0;
  int of_weights = -1;
  for (i64 block = 0; block < w.row_groups(); ++block) {
    const int scale = static_cast<const u8*>(w.scales)[row * w.row_groups() + block];
    if (scale > of_all) of_all = scale;
    if (scale > of_weights && !is_block_of_zeros(w, row, block)) of_weights = scale;
  }
  if (of_weights < 0 || of_all == kE8m0Nan) return of_all;
  return clamp(of_all, 0, of_weights + kMostAboveWeights);
}

// The inverse of e8m0.
TS_INLINE int exponent_of(float row_scale) { return static_cast<int>(float_bits(row_scale) >> 23 & 0xff); }

TS_INLINE void run(const FindRowScales& job) {
  const Weights& w = job.weights;
  harness::for_each_cell(job.count, kPanelRows, [&](i64 panel, i64 in_panel) {
    const PanelRows rows(w, job.first + panel);
    if (in_panel >= rows.count) return;
    const i64 row = rows.first + in_panel;
    if (w.layout.format == Format::mxfp4) {
      w.row_scales[row] = e8m0(largest_exponent(w, row));
    } else {
      w.row_scales[row] = w.global_scales == nullptr ? 1.0f : w.global_scales[row / w.rows_per_global_scale];
    }
  });
}

// One record, and the part of the standard form that it holds. Rows and columns count from its corner.
class Record {
 public:
  TS_INLINE Record(const Weights& w, const PanelRows& rows, i64 panel, i64 index)
      : w_(w),
        rows_(rows),
        first_column_(index * kRecordK),
        columns_(static_cast<int>(harness::smaller(w.k - first_column_, kRecordK))),
        bytes_(w.packed + (panel * w.panel_records() + index) * w.layout.record_bytes()) {}

  TS_INLINE void pack(int item) const {
    u32 word = 0;
    const int index = for_each_code(item, [&](int row, int column, int position) {
      word |= word_with(w_.layout.format,
                        has(row, column) ? code(row, column) & 15U : padding_code(row, column), position);
    });
    reinterpret_cast<u32*>(bytes_)[index] = word;
    if (item < kPanelRows * w_.layout.groups()) pack_scale(item % kPanelRows, item / kPanelRows * group());
  }

  TS_INLINE void unpack(int item) const {
    const u32 word = reinterpret_cast<const u32*>(bytes_)[for_each_code(item, [](int, int, int) {})];
    for_each_code(item, [&](int row, int column, int position) {
      if (has(row, column)) code(row, column) = code_in(w_.layout.format, word, position);
    });
    if (item < kPanelRows * w_.layout.groups()) unpack_scale(item % kPanelRows, item / kPanelRows * group());
  }

 private:
  // Visits the codes of one word, and returns the word's index. Neighbouring items take neighbouring columns.
  template <typename Visit>
  static TS_INLINE int for_each_code(int item, Visit visit) {
    const int row = item / 32;
    const int column = item / 4 % 8 * 16 + item % 4 * 2;
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const int down = i / 4 * 8;
      const int across = i / 2 % 2 * 8 + i % 2;
      visit(row + down, column + across, code_index(down, across));
    }
    return code_index(row, column) / 8;
  }

  TS_INLINE int group() const { return w_.layout.group; }
  TS_INLINE bool has(int row, int column) const { return row < rows_.count && column < columns_; }
  TS_INLINE u8& code(int row, int column) const {
    return w_.codes[(rows_.first + row) * w_.k + first_column_ + column];
  }
  TS_INLINE i64 standard_index(int row, int column) const {
    return (rows_.first + row) * w_.row_groups() + (first_column_ + column) / w_.group;
  }
  // How much larger a row's MXFP4 scales are in the standard form.
  TS_INLINE int exponent_shift(int row) const {
    return exponent_of(w_.row_scales[rows_.first + row]) - kE8m0Bias;
  }

  // Of the group that starts at `column`.
  TS_INLINE u32 zero_point(int row, int column) const {
    return w_.layout.zero_points && has(row, column) ? w_.zeros[standard_index(row, column)] & 15U
                                                     : kDefaultZero;
  }

  // A group as long as K may end inside a record, where the scale is not zero.
  TS_INLINE u32 padding_code(int row, int column) const {
    return w_.layout.format == Format::int4 ? zero_point(row, column / group() * group()) : 0;
  }

  TS_INLINE void pack_scale(int row, int column) const {
    const int index = w_.layout.scale_index(row, column);
    const bool inside = has(row, column);
    if (w_.layout.format == Format::int4) {
      reinterpret_cast<u16*>(bytes_ + kCodeBytes)[index] =
          inside ? static_cast<const u16*>(w_.scales)[standard_index(row, column)] : 0;
      if (w_.layout.zero_points) bytes_[w_.layout.zeros_offset() + index] = zero_point(row, column);
      return;
    }
    int scale = inside ? static_cast<const u8*>(w_.scales)[standard_index(row, column)] : 0;
    if (inside && w_.layout.format == Format::mxfp4) scale = clamp(scale - exponent_shift(row), 0, kE8m0Bias);
    bytes_[kCodeBytes + index] = scale;
  }

  TS_INLINE void unpack_scale(int row, int column) const {
    if (!has(row, column) || (first_column_ + column) % w_.group != 0) return;
    const int index = w_.layout.scale_index(row, column);
    const i64 target = standard_index(row, column);
    if (w_.layout.format == Format::int4) {
      static_cast<u16*>(w_.scales)[target] = reinterpret_cast<const u16*>(bytes_ + kCodeBytes)[index];
      if (w_.layout.zero_points) w_.zeros[target] = bytes_[w_.layout.zeros_offset() + index];
      return;
    }
    const int shift = w_.layout.format == Format::mxfp4 ? exponent_shift(row) : 0;
    static_cast<u8*>(w_.scales)[target] = bytes_[kCodeBytes + index] + shift;
  }

  const Weights& w_;
  PanelRows rows_;
  i64 first_column_;
  int columns_;
  u8* bytes_;
};

// Calls visit(record, item) for this thread's share of the words of codes.
template <typename Visit>
TS_INLINE void for_each_word(const Panels& job, Visit visit) {
  const Weights& w = job.weights;
  i64 current = job.first;
  PanelRows rows(w, current);
  harness::for_each_cell(job.count, w.panel_records() * kCodeWords, [&](i64 panel, i64 word) {
    if (job.first + panel != current) rows = PanelRows(w, current = job.first + panel);
    visit(Record(w, rows, current, word / kCodeWords), static_cast<int>(word % kCodeWords));
  });
}

TS_INLINE void run(const Pack& job) {
  for_each_word(job, [](const Record& record, int item) { record.pack(item); });
}

TS_INLINE void run(const Unpack& job) {
  for_each_word(job, [](const Record& record, int item) { record.unpack(item); });
}

}  // namespace tilesweep::four_bit

#include "kernels/harness/entry.h"
