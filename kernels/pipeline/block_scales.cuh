// Scales for each 1x128 of A and 128x128 of W. They travel through the ring beside their K tile.
//
// They are gathered with cp.async, because their rows are too short and too oddly spaced for the copy engine.
// A slice's entry holds a scale for each row of the A tile, then one for each 8 rows of the W tile.
#pragma once

#include "kernels/pipeline/ring.cuh"

namespace tilesweep::hopper {

constexpr int kScaleBlock = 128;

TS_DEVICE int slice_scales(const Arguments& args, int stage, int slice) {
  return args.shared.scales + (stage * kSlices + slice) * args.shared.slice_scale_bytes;
}

class ScaleLoader {
 public:
  explicit TS_DEVICE ScaleLoader(const Arguments& args) : args_(args) {}

  // Rows and blocks past the end repeat the last one. They only meet zeros, or results that are never stored.
  TS_DEVICE void load_tile(const Tile& tile) {
    constexpr int kRowsPerLane = (kMaxBlockM + 31) / 32;
    const long long k_blocks = blocks_in(args_.k);
    const float* a_rows[kRowsPerLane];
#pragma unroll
    for (int i = 0; i < kRowsPerLane; ++i) a_rows[i] = args_.a_scale + min(tile.m + 32 * i + ptx::lane(), args_.m - 1) * k_blocks;
    const int w_block = tile.group * blocks_in(args_.n) + min(tile.n + 8 * ptx::lane(), args_.n - 1) / kScaleBlock;
    const float* w_row = args_.w_scale + w_block * k_blocks;

    const KRange range = k_range(args_);
#pragma unroll 1
    for (int k_tile = range.first; k_tile < range.first + range.count; ++k_tile) {
      stage_empty(position_.stage).wait(position_.phase);
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) {
        const int k_block = min(k_tile * kSlices + slice, blocks_in(args_.k) - 1);
        const u32 target = ptx::shared_address(slice_scales(args_, position_.stage, slice)) + 4 * ptx::lane();
#pragma unroll
        for (int i = 0; i < kRowsPerLane; ++i) {
          if (32 * i + ptx::lane() < block_m(args_)) ptx::copy_float_async(target + 4 * 32 * i, a_rows[i] + k_block);
        }
        if (8 * ptx::lane() < block_n(args_)) ptx::copy_float_async(target + 4 * kMaxBlockM, w_row + k_block);
      }
      stage_full(position_.stage).arrive_after_copies();
      position_.advance(args_);
    }
  }

  static TS_DEVICE void finish() { ptx::wait_for_float_copies(); }

 private:
  static TS_DEVICE int blocks_in(u32 extent) { return (extent + kScaleBlock - 1) / kScaleBlock; }

  const Arguments& args_;
  RingPosition position_{0, 1};
};

// What one thread multiplies one slice's sums by, for the slab that starts at tile row `row`.
class SliceScales {
 public:
  // Reads all but a swapped tile's many scales of A now, so that they are at hand when the products end.
  TS_DEVICE SliceScales(const Arguments& args, int stage, int slice, int row)
      : a_(ptx::shared_pointer<float>(slice_scales(args, stage, slice))) {
    const float* w = a_ + kMaxBlockM;
    if constexpr (kSwap) {
      factors_[0].x = w[row / 8];
    } else {
      const float upper = a_[row + ptx::lane() / 4];
      const float lower = a_[row + ptx::lane() / 4 + 8];
#pragma unroll
      for (int run = 0; run < kRuns; ++run) factors_[run] = {upper * w[run * kRunGroups], lower * w[run * kRunGroups]};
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
  // Tiles start at multiples of kColumns, so an aligned run of this many column groups never crosses a block of W.
  static constexpr int kRunGroups = ((kColumns | kScaleBlock) & -(kColumns | kScaleBlock)) / 8;
  static constexpr int kRuns = kSwap ? 1 : kColumnGroups / kRunGroups;

  const float* a_;
  float2 factors_[kRuns];
};

}  // namespace tilesweep::hopper
