// Scales for each 1x128 of A and 128x128 of W. They have a ring of their own, an entry for each slice of K,
// which the stages' barriers guard. An entry holds a scale for each row of the A tile, then one for each 8
// rows of W's.
//
// Their rows are too short and too oddly spaced for the copy engine, so they are gathered with cp.async. Each
// row costs a request to L2 however little is read, so a gather takes kScaleChunk slices at once.
#pragma once

#include "kernels/pipeline/ring.cuh"

namespace tilesweep::hopper {

constexpr int kScaleBlock = 128;

TS_DEVICE int scale_entry(const Arguments& args, int entry) {
  return args.shared.scales + entry * args.shared.scale_entry_bytes;
}

class ScaleLoader {
 public:
  explicit TS_DEVICE ScaleLoader(const Arguments& args) : args_(args) {}

  // A chunk is fetched a chunk ahead, since the slowest of its many requests takes longer than a tile of A or
  // W. The barrier of its first stage waits for it.
  TS_DEVICE void load_tile(const Tile& tile) {
#pragma unroll 1
    for (int i = 0; i < k_range(args_).count; ++i) {
      stage_empty(position_.stage).wait(position_.phase);
      if (i % (kScaleChunk / kSlices) != 0) {
        stage_full(position_.stage).arrive();
      } else {
        if (i == 0) gather(tile, 0, 0);
        stage_full(position_.stage).arrive_after_copies();
        gather(tile, i, kScaleChunk);
      }
      position_.advance(args_);
    }
  }

  static TS_DEVICE void finish() { ptx::wait_for_float_copies(); }

 private:
  static TS_DEVICE int blocks_in(u32 extent) { return (extent + kScaleBlock - 1) / kScaleBlock; }

  // Fetches the chunk that starts `ahead` slices after the current K tile, which is this CTA's `k_tile`th.
  // Blocks past the end of K repeat the last one, and meet only zeros. Rows past M or N are never stored.
  TS_DEVICE void gather(const Tile& tile, int k_tile, int ahead) const {
    constexpr int kNoRow = 256;
    constexpr int kRowsAtOnce = 32 / kScaleChunk;
    const KRange range = k_range(args_);
    const int slice = ahead + ptx::lane() % kScaleChunk;
    const int first_row =
        k_tile * kSlices + slice < range.count * kSlices ? ptx::lane() / kScaleChunk : kNoRow;
    const long long k_blocks = blocks_in(args_.k);
    const int k_block = min((range.first + k_tile) * kSlices + slice, blocks_in(args_.k) - 1);
    const int entry = position_.scale_entry + slice;
    const u32 target = ptx::shared_address(
        scale_entry(args_, entry < args_.shared.scale_entries ? entry : entry - args_.shared.scale_entries));

    const float* source = args_.a_scale + (tile.m + first_row) * k_blocks + k_block;
    const int rows = min(block_m(args_), tile.m_end - tile.m);
#pragma unroll 4
    for (int row = first_row; row < rows; row += kRowsAtOnce, source += kRowsAtOnce * k_blocks) {
      ptx::copy_float_async(target + 4 * row, source);
    }
#pragma unroll 1
    for (int row = 8 * first_row; row < min(block_n(args_), args_.n - tile.n); row += 8 * kRowsAtOnce) {
      const int block = tile.group * blocks_in(args_.n) + (tile.n + row) / kScaleBlock;
      ptx::copy_float_async(target + 4 * (kMaxBlockM + row / 8), args_.w_scale + block * k_blocks + k_block);
    }
    __syncwarp();
  }

  const Arguments& args_;
  RingPosition position_{0, 1};
};

// What one thread multiplies one slice's sums by, for the slab that starts at tile row `row`.
class SliceScales {
 public:
  // Reads all but a swapped tile's many scales of A now, before the products take shared memory's bandwidth.
  SliceScales() = default;
  TS_DEVICE SliceScales(const Arguments& args, int entry, int row)
      : a_(ptx::shared_pointer<float>(scale_entry(args, entry))) {
    const float* w = a_ + kMaxBlockM;
    if constexpr (kSwap) {
      w_[0] = w[row / 8];
    } else {
      rows_ = {a_[row + ptx::lane() / 4], a_[row + ptx::lane() / 4 + 8]};
#pragma unroll
      for (int run = 0; run < kRuns; ++run) w_[run] = w[run * kRunGroups];
    }
  }

  // For the four sums of a column group.
  TS_DEVICE float4 of(int group) const {
    if constexpr (kSwap) {
      const float2 a = reinterpret_cast<const float2*>(a_)[4 * group + ptx::lane() % 4];
      return {a.x * w_[0], a.y * w_[0], a.x * w_[0], a.y * w_[0]};
    } else {
      const float w = w_[group / kRunGroups];
      return {rows_.x * w, rows_.x * w, rows_.y * w, rows_.y * w};
    }
  }

 private:
  // Tiles start at multiples of kColumns, so an aligned run of this many column groups never crosses a block
  // of W.
  static constexpr int kRunGroups = ((kColumns | kScaleBlock) & -(kColumns | kScaleBlock)) / 8;
  static constexpr int kRuns = kSwap ? 1 : kColumnGroups / kRunGroups;

  const float* a_;
  float2 rows_;
  float w_[kRuns];
};

}  // namespace tilesweep::hopper
