// Scales for each 1x128 of A and 128x128 of W. They have a ring of their own, which runs ahead of the stages.
//
// Their rows are too oddly spaced for the copy engine, so a warp gathers them with cp.async. Each row costs a
// request to L2 however little is read, so an entry of the ring is a chunk of kScaleChunk slices: that many
// scales for each row of the A tile, then for each 8 rows of W's.
#pragma once

#include "kernels/pipeline/ring.cuh"

namespace tilesweep::hopper {

constexpr int kScaleBlock = 128;
constexpr int kChunkRowBytes = 4 * kScaleChunk;

TS_DEVICE int scale_chunk(const Arguments& args, int entry) {
  return args.shared.scales + entry * args.shared.scale_chunk_bytes;
}
TS_DEVICE int chunks_in_tile(const Arguments& args) {
  return (k_range(args).count * kSlices + kScaleChunk - 1) / kScaleChunk;
}

// One thread calls this.
TS_DEVICE void init_scale_barriers(const Arguments& args) {
#pragma unroll 1
  for (int entry = 0; entry < args.shared.scale_chunks; ++entry) {
    scales_full(entry).init(32);
    scales_empty(entry).init(kTeamWarps);
  }
}

class ScaleLoader {
 public:
  explicit TS_DEVICE ScaleLoader(const Arguments& args) : args_(args) {}

  TS_DEVICE void load_tile(const Tile& tile) {
    const int first_block = k_range(args_).first * kSlices;
    const u64 addresses = reinterpret_cast<u64>(args_.a_scale) | reinterpret_cast<u64>(args_.w_scale);
    const bool aligned =
        addresses % kChunkRowBytes == 0 && (first_block | blocks_in(args_.k)) % kScaleChunk == 0;
#pragma unroll 1
    for (int chunk = 0; chunk < chunks_in_tile(args_);
         ++chunk, position_.advance(args_.shared.scale_chunks)) {
      const int k_block = first_block + chunk * kScaleChunk;
      scales_empty(position_.stage).wait(position_.phase);
      aligned ? gather<kScaleChunk>(tile, k_block) : gather<1>(tile, k_block);
      scales_full(position_.stage).arrive_after_copies();
    }
  }

  static TS_DEVICE void finish() { ptx::wait_for_float_copies(); }

 private:
  static TS_DEVICE int blocks_in(u32 extent) { return (extent + kScaleBlock - 1) / kScaleBlock; }

  // A lane copies `Width` scales at once. Blocks past the end of K repeat the last one, and meet only zeros.
  // Rows past M or N are left out, since their results are never stored.
  template <int Width>
  TS_DEVICE void gather(const Tile& tile, int first_block) const {
    constexpr int kLanesPerRow = kScaleChunk / Width;
    constexpr int kRowsAtOnce = 32 / kLanesPerRow;
    const int slice = ptx::lane() % kLanesPerRow;
    const int first_row = ptx::lane() / kLanesPerRow;
    const long long k_blocks = blocks_in(args_.k);
    const int k_block = min(first_block + slice, blocks_in(args_.k) - 1);
    const u32 target = ptx::shared_address(scale_chunk(args_, position_.stage)) + 4 * slice;

    const float* source = args_.a_scale + (tile.m + first_row) * k_blocks + k_block;
    const int rows = min(block_m(args_), tile.m_end - tile.m);
#pragma unroll 2
    for (int row = first_row; row < rows; row += kRowsAtOnce, source += kRowsAtOnce * k_blocks) {
      ptx::copy_floats_async<Width>(target + kChunkRowBytes * row, source);
    }
#pragma unroll 1
    for (int row = 8 * first_row; row < min(block_n(args_), args_.n - tile.n); row += 8 * kRowsAtOnce) {
      const int block = tile.group * blocks_in(args_.n) + (tile.n + row) / kScaleBlock;
      ptx::copy_floats_async<Width>(target + kChunkRowBytes * (kMaxBlockM + row / 8),
                                    args_.w_scale + block * k_blocks + k_block);
    }
    __syncwarp();
  }

  const Arguments& args_;
  RingPosition position_{0, 1};
};

// A consumer warp's place in the ring of scales.
class ScaleReader {
 public:
  // Returns the offset in shared memory of the next K tile's scales.
  TS_DEVICE int acquire(const Arguments& args) const {
    if (slice_ == 0) scales_full(position_.stage).wait(position_.phase);
    return scale_chunk(args, position_.stage) + 4 * slice_;
  }

  TS_DEVICE void release(const Arguments& args, bool ends_tile) {
    slice_ = ends_tile ? 0 : (slice_ + kSlices) % kScaleChunk;
    if (slice_ != 0) return;
    __syncwarp();
    if (ptx::lane() == 0) scales_empty(position_.stage).arrive();
    position_.advance(args.shared.scale_chunks);
  }

  TS_DEVICE void skip_tile(const Arguments& args) {
    position_.skip(args.shared.scale_chunks, chunks_in_tile(args));
  }

 private:
  RingPosition position_{0, 0};
  u32 slice_ = 0;  // Within the chunk.
};

// What one thread multiplies one slice's sums by, for the slab that starts at tile row `row`.
class SliceScales {
 public:
  SliceScales() = default;
  // Reads all but a swapped tile's many scales of A now, before the products take shared memory's bandwidth.
  TS_DEVICE SliceScales(int offset, int row) : scales_(ptx::shared_pointer<float>(offset)) {
    if constexpr (kSwap) {
      w_[0] = of_w(row / 8);
    } else {
      rows_ = {of_a(row + ptx::lane() / 4), of_a(row + ptx::lane() / 4 + 8)};
#pragma unroll
      for (int run = 0; run < kRuns; ++run) w_[run] = of_w(run * kRunGroups);
    }
  }

  // For the four sums of a column group.
  TS_DEVICE float4 of(int group) const {
    if constexpr (kSwap) {
      const int column = 8 * group + ptx::lane() % 4 * 2;
      const float2 scale{of_a(column) * w_[0], of_a(column + 1) * w_[0]};
      return {scale.x, scale.y, scale.x, scale.y};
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

  TS_DEVICE float of_a(int row) const { return scales_[kScaleChunk * row]; }
  TS_DEVICE float of_w(int group) const { return of_a(kMaxBlockM + group); }

  const float* scales_;
  float2 rows_;
  float w_[kRuns];
};

}  // namespace tilesweep::hopper
