// Which bytes of A, W and the block scales a thread brings into shared memory.
#pragma once

#include "kernels/portable/tiles.cuh"

#if TS_FOUR_BIT
#include "kernels/portable/packed_rows.cuh"
#endif

namespace tilesweep::portable {

// A thread copies the same chunk of every slice, in every kPassRows-th row. Those rows are a multiple of 16
// apart, so they have the same misalignment whatever the stride.
constexpr int kPassRows = kThreads / kSliceChunks;
static_assert(kPassRows % kChunkBytes == 0);

TS_INLINE int own_row() { return thread_index() / kSliceChunks; }
TS_INLINE int own_chunk() { return thread_index() % kSliceChunks; }

// Where a thread's rows of one operand's tile go.
template <int Rows, int FirstSharedRow>
struct SharedRows {
  static constexpr int kPasses = (Rows + kPassRows - 1) / kPassRows;

  static TS_INLINE bool in_tile(int pass) {
    return Rows % kPassRows == 0 || pass * kPassRows + own_row() < Rows;
  }
  static TS_INLINE int offset(int buffer, int slice, int pass) {
    return opaque(buffer + own_row() * kSliceBytes + swizzled(own_row(), own_chunk())) + slice * kSlicePitch +
           (FirstSharedRow + pass * kPassRows) * kSliceBytes;
  }
};

// Where they come from. A row past the end of the operand is replaced by an earlier one, and its results are
// never stored.
template <int Rows, int FirstSharedRow>
class OperandRows : public SharedRows<Rows, FirstSharedRow> {
 public:
  TS_INLINE OperandRows(const u8* operand, i64 row_bytes, i64 first, int rows)
      : first_(operand + (first + min(own_row(), min(rows, Rows) - 1)) * row_bytes),
        pass_bytes_(kPassRows * row_bytes),
        rows_left_(min(rows, Rows) - own_row()) {}

  TS_INLINE bool has(int pass) const { return pass * kPassRows < rows_left_; }
  TS_INLINE const u8* start(int pass) const { return first_ + pass * pass_bytes_; }
  TS_INLINE const u8* start_or_first(int pass) const {
    return pass == 0 ? first_ : start(opaque(has(pass) ? pass : 0));
  }
  TS_INLINE int misalignment(int /*pass*/) const { return reinterpret_cast<u64>(first_) % kChunkBytes; }

 private:
  const u8* first_;
  i64 pass_bytes_;
  int rows_left_;
};

// The same for a tile whose row `i` is the operand's row `row_at(i)`.
template <int Rows, int FirstSharedRow>
class IndexedRows : public SharedRows<Rows, FirstSharedRow> {
 public:
  using SharedRows<Rows, FirstSharedRow>::kPasses;

  template <typename RowAt>
  TS_INLINE IndexedRows(const u8* operand, i64 row_bytes, int rows, RowAt row_at)
      : rows_left_(min(rows, Rows) - own_row()) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass)
      starts_[pass] = operand + row_at(min(pass * kPassRows + own_row(), min(rows, Rows) - 1)) * row_bytes;
  }

  TS_INLINE bool has(int pass) const { return pass * kPassRows < rows_left_; }
  TS_INLINE const u8* start(int pass) const { return starts_[pass]; }
  TS_INLINE const u8* start_or_first(int pass) const { return starts_[pass]; }
  TS_INLINE int misalignment(int pass) const { return reinterpret_cast<u64>(starts_[pass]) % kChunkBytes; }

 private:
  const u8* starts_[kPasses];
  int rows_left_;
};

// Where along K a thread's chunk of a K tile lies.
struct KPosition {
  int chunk;  // From the start of a row.
  int left;   // Elements from there to the end of this CTA's range.

  TS_INLINE i64 bytes() const { return i64{chunk} * kChunkBytes; }
  TS_INLINE int slice() const { return chunk / kSliceChunks; }
  // The bytes of the chunk in slice `in_tile` that lie within K. The rest are loaded as zeros.
  TS_INLINE int valid_bytes(int in_tile) const {
    if constexpr (kVariant.aligned) return left > in_tile * kSliceK ? kChunkBytes : 0;
    return max(0, min(left - in_tile * kSliceK, kChunkBytes / kElementBytes)) * kElementBytes;
  }
  TS_INLINE void advance() {
    chunk += kSlices * kSliceChunks;
    left -= kBlockK;
  }
};

// A thread's share of a K tile's block scales.
class ScaleSources {
 public:
  static constexpr int kAll = kSlices * kLayout.slice_scales;
  static constexpr int kPerThread = Gemm::kBlockScaled ? (kAll + kThreads - 1) / kThreads : 1;

  TS_INLINE ScaleSources(const Arguments& args, const Tile& tile)
      : last_slice_((args.k - 1) / kSliceK), first_gate_(tile.n / 2), first_up_(tile.n / 2 + args.n / 2) {
    if constexpr (Gemm::kBlockScaled) {
      const i64 first_of_group = i64{tile.group} * ((args.n - 1) / kSliceK + 1);
#pragma unroll
      for (int i = 0; i < kPerThread; ++i) {
        const int row = number(i) % kPitch;
        const int slot = row - kBlockM;
        const int w_row = Gemm::kGated ? (slot % 2 == 0 ? first_gate_ : first_up_) + slot / 2 * kSliceK
                                       : tile.n + slot * kBlock;
        const i64 of_a = row_of_a(args, tile.m + min(row, tile.rows - 1));
        const i64 of_w = first_of_group + min(w_row, args.n - 1) / kSliceK;
        rows_[i] =
            row < kBlockM ? args.a_scale + of_a * (last_slice_ + 1) : args.w_scale + of_w * (last_slice_ + 1);
      }
    }
  }

  // Which of a slice's kGatedScales belongs to a column of a gated tile.
  TS_INLINE int gated_slot(int column) const {
    const int first = column % 2 == 0 ? first_gate_ : first_up_;
    return (first % kSliceK + column / 2) / kSliceK * 2 + column % 2;
  }

  static TS_INLINE bool in_tile(int i) { return number(i) < kAll; }
  static TS_INLINE int offset(int i) { return kScalesOffset + 4 * number(i); }
  TS_INLINE const float* at(int i, const KPosition& k) const {
    return rows_[i] + min(k.slice() + number(i) / kPitch, last_slice_);
  }

 private:
  static constexpr int kPitch = Gemm::kBlockScaled ? kLayout.slice_scales : 1;
  static TS_INLINE int number(int i) { return i * kThreads + thread_index(); }

  int last_slice_;
  int first_gate_, first_up_;  // Among the rows of W.
  const float* rows_[kPerThread];
};

struct Sources {
#if TS_FOUR_BIT
  using W = PackedRows;
  static TS_INLINE W rows_of_w(const Arguments& args, const Tile& tile) { return {args, tile}; }
#else
  using W = Conditional<Gemm::kGated, IndexedRows<kBlockN, 0>, OperandRows<kBlockN, 0>>;
  template <typename Rows = W>
  static TS_INLINE Rows rows_of_w(const Arguments& args, const Tile& tile) {
    const i64 first = i64{tile.group} * args.n;
    if constexpr (Gemm::kGated) {
      return Rows(args.w, args.w_row_bytes, args.n - tile.n,
                  [&](int i) { return first + row_of_w(args, tile.n + i); });
    } else {
      return Rows(args.w, args.w_row_bytes, first + tile.n, args.n - tile.n);
    }
  }
#endif
  using A =
      Conditional<Gemm::kGathered, IndexedRows<kBlockM, kFirstRowOfA>, OperandRows<kBlockM, kFirstRowOfA>>;
  template <typename Rows = A>
  static TS_INLINE Rows rows_of_a(const Arguments& args, const Tile& tile) {
    if constexpr (Gemm::kGathered) {
      return Rows(args.a, args.a_row_bytes, tile.rows, [&](int i) { return row_of_a(args, tile.m + i); });
    } else {
      return Rows(args.a, args.a_row_bytes, tile.m, tile.rows);
    }
  }

  TS_INLINE Sources(const Arguments& args, const Tile& tile, const KRange& range)
      : w(rows_of_w(args, tile)), a(rows_of_a(args, tile)), scales(args, tile) {
    const int first = range.first * kBlockK;
    const int own = own_chunk() * kChunkBytes / kElementBytes;
    k = {range.first * kSlices * kSliceChunks + own_chunk(),
         min(args.k - first, range.count * kBlockK) - own};
  }

  // Prefetches the start of the tile's weights into L2, which is safe while the previous kernel may still
  // write them.
  TS_INLINE void prefetch_weights() const {
#if TS_FOUR_BIT
    w.prefetch(k.slice());
#else
    const int skip = own_chunk() * (kSliceBytes - kChunkBytes);
    if (skip >= k.left * kElementBytes) return;
#pragma unroll
    for (int pass = 0; pass < W::kPasses; ++pass) {
      if (w.has(pass)) prefetch_line(w.start(pass) + k.bytes() + skip);
    }
#endif
  }

  W w;
  A a;
  ScaleSources scales;
  KPosition k;  // Of the next tile to fetch.
};

}  // namespace tilesweep::portable
