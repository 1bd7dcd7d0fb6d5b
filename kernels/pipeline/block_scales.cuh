// Scales for each 1x128 of A and 128x128 of W. They have a ring of their own, an entry for each slice of K, which
// the stages' barriers guard. An entry holds a scale for each row of the A tile, then one for each 8 rows of W's.
//
// Their rows are too short and too oddly spaced for the copy engine, so they are gathered with cp.async. Each row
// costs a request to L2 however little is read, so a gather takes kScaleChunk slices at once.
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

  TS_DEVICE void load_tile(const Tile& tile) {
    const KRange range = k_range(args_);
#pragma unroll 1
    for (int i = 0; i < range.count; ++i) {
      stage_empty(position_.stage).wait(position_.phase);
      if (!(TS_X & 8) && i % (kScaleChunk / kSlices) == 0) gather(tile, (range.first + i) * kSlices, (range.count - i) * kSlices);
      __syncwarp();
      stage_full(position_.stage).arrive_after_copies();
      position_.advance(args_);
    }
  }

  static TS_DEVICE void finish() { ptx::wait_for_float_copies(); }

 private:
  static TS_DEVICE int blocks_in(u32 extent) { return (extent + kScaleBlock - 1) / kScaleBlock; }

  // Blocks past the end of K repeat the last one, and meet only zeros. Rows past M or N are never stored.
  TS_DEVICE void gather(const Tile& tile, int first_slice, int slices_left) const {
    constexpr int kRowsAtOnce = 32 / kScaleChunk;
    const int slice = ptx::lane() % kScaleChunk;
    const int first_row = ptx::lane() / kScaleChunk;
    if (slice >= slices_left) return;
    const long long k_blocks = blocks_in(args_.k);
    const int k_block = min(first_slice + slice, blocks_in(args_.k) - 1);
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
  }

  const Arguments& args_;
  RingPosition position_{0, 1};
};

// What one thread multiplies one slice's sums by, for the slab that starts at tile row `row`.
class SliceScales {
 public:
  // Reads all but a swapped tile's many scales of A now, so that they are at hand when the products end.
  SliceScales() = default;
  TS_DEVICE SliceScales(const Arguments& args, int entry, int row)
      : a_(ptx::shared_pointer<float>(scale_entry(args, entry))) {
    const float* w = a_ + kMaxBlockM;
    if constexpr (TS_X & 4) {
      for (int run = 0; run < kRuns; ++run) factors_[run] = {1.37f + entry, 0.77f * row + entry};
    } else if constexpr (kSwap) {
      factors_[0].x = w[row / 8];
    } else {
      const float upper = a_[row + ptx::lane() / 4];
      const float lower = a_[row + ptx::lane() / 4 + 8];
#pragma unroll
      for (int run = 0; run < kRuns; ++run)
        factors_[run] = {upper * w[run * kRunGroups], lower * w[run * kRunGroups]};
    }
  }

  // For the four sums of a column group.
  TS_DEVICE float4 of(int group) const {
    if constexpr (kSwap) {
      const float2 a = reinterpret_cast<const float2*>(a_)[4 * group + ptx::lane() % 4];
      const float w = factors_[0].x;
      return {a.x * w, a.y * w, a.x * w, a.y * w};
    } else {
      const float2 factor = factors_[group / kRunGroups];
      return {factor.x, factor.x, factor.y, factor.y};
    }
  }

 private:
  // Tiles start at multiples of kColumns, so an aligned run of this many column groups never crosses a block
  // of W.
  static constexpr int kRunGroups = ((kColumns | kScaleBlock) & -(kColumns | kScaleBlock)) / 8;
  static constexpr int kRuns = kSwap ? 1 : kColumnGroups / kRunGroups;

  const float* a_;
  float2 factors_[kRuns];
};

}  // namespace tilesweep::hopper
