// The producer warps for an A whose rows are read through an index. TMA cannot do that, so they copy with
// cp.async, into the layout that TMA's 128-byte swizzle gives.
#pragma once

#include "kernels/hopper/ring.cuh"
#include "kernels/ptx/warp.cuh"

namespace tilesweep::hopper {

// In each pass the warps copy a slice of 8 rows, and each lane 16 bytes of one of them.
class RowGatherer {
 public:
  TS_INLINE RowGatherer(const Arguments& args, int gather_warp)
      : args_(args), row_in_pass_(gather_warp * 32 / kChunks + ptx::lane() / kChunks), position_(args, 1) {}

  // The lanes that copy the same rows each hold some of their indices.
  TS_INLINE void start_tile(const Tile& tile) {
    rows_ = min(block_m(args_), tile.m_end - tile.m);
    first_row_ = tile.m;
    range_ = tile.k;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const int row = (i * kChunks + chunk()) * kPassRows + row_in_pass_;
      sources_[i] = row < rows_ ? args_.a_rows[tile.m + row] : 0;
    }
  }

  // Rows past the end of the group are left as they are, since their results are never stored.
  TS_INLINE void load_tile() {
    const u32 first_target = (kSwap ? column_operand(args_, 0) : row_operand(args_, 0)) +
                             row_in_pass_ * kRowBytes + (chunk() ^ row_in_pass_) * kChunkBytes;

#pragma unroll 1
    for (int k_tile = range_.first; k_tile < range_.first + range_.count;
         ++k_tile, position_.advance(args_)) {
      const u32 target = first_target + position_.stage * args_.shared.stage_bytes;
      const int offset = k_tile * kSlices * kRowBytes;
      stage_empty(position_.stage).wait(position_.phase);
#pragma unroll 1
      for (int slice = 0; slice < kSlices; ++slice) {
        copy_slice(target + slice * block_m(args_) * kRowBytes, offset + slice * kRowBytes);
      }
      stage_full(position_.stage).arrive_after_cp_async();
    }
  }

 private:
  static constexpr int kChunkBytes = 16;
  static constexpr int kChunks = kRowBytes / kChunkBytes;
  static constexpr int kPassRows = 32 * kGatherWarps / kChunks;
  static constexpr int kPasses = kMaxBlockM / kPassRows;

  static constexpr int kHeld = (kPasses + kChunks - 1) / kChunks;
  static_assert(kPassRows == 8, "a lane's swizzle must be the same in every pass");

  static TS_INLINE int chunk() { return ptx::lane() % kChunks; }

  // `offset` is where the slice starts in a row of A.
  TS_INLINE void copy_slice(u32 target, u32 offset) const {
    const char* column = args_.a + offset + chunk() * kChunkBytes;
    const int bytes = static_cast<int>(args_.k * sizeof(Gemm::Input) - offset);
    if (bytes < kRowBytes) return copy_last_slice(target, column, bytes - chunk() * kChunkBytes);
    int rows = rows_ - row_in_pass_;
    u32 stride = args_.a_row_bytes;
    // Keeps these in registers, and each pass's predicate out of them.
    asm volatile("" : "+r"(rows), "+r"(stride), "+l"(column));
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      if (pass % kChunks == 0 && pass * kPassRows >= rows_) break;
      const u32 row = __shfl_sync(ptx::kFullMask, sources_[pass / kChunks], pass % kChunks, kChunks);
      ptx::cp_async_16(pass * kPassRows < rows, target + pass * kPassRows * kRowBytes,
                       column + u64{row} * stride, false);
    }
  }

  // A copy that fills with zeros takes several times the instructions, so only the end of K uses it.
  TS_INLINE void copy_last_slice(u32 target, const char* column, int bytes) const {
#pragma unroll 1
    for (int row = row_in_pass_; row < rows_; row += kPassRows, target += kPassRows * kRowBytes) {
      ptx::cp_async_up_to_16(target, column + u64{args_.a_row_bytes} * args_.a_rows[first_row_ + row],
                             min(max(bytes, 0), kChunkBytes));
    }
  }

  const Arguments& args_;
  int row_in_pass_;
  RingPosition position_;
  // Of the current tile
  int first_row_ = 0;
  int rows_ = 0;
  KRange range_{};
  int sources_[kHeld];
};

}  // namespace tilesweep::hopper
