// FP8 block scales: one for each 1x128 of A and each 128x128 of W. They have their own ring buffer in shared
// memory, with an entry for each slice of K. The stages' mbarriers guard it too.
//
// Each row of scales costs one L2 request however few bytes are read, so the ring is filled in chunks of
// kScaleChunk entries. A chunk holds the scales for A's rows, and then those for the runs of W's rows.
#pragma once

#include "kernels/hopper/ring.cuh"

namespace tilesweep::hopper {

constexpr int kScaleRun = scale_run(kSwap, kColumns, Gemm::kGated);
constexpr int kRunScaleBytes = run_scale_bytes(kMaxBlockN, kScaleRun);

// Where a run starts in the tile, and the run that a position lies in.
TS_INLINE constexpr int run_start(int run) {
  return Gemm::kGated ? run / 2 * 2 * kScaleRun + run % 2 * kGateRun : run * kScaleRun;
}
TS_INLINE constexpr int run_at(int position) {
  return Gemm::kGated ? position / (2 * kScaleRun) * 2 + position / kGateRun % 2 : position / kScaleRun;
}

// The offsets of one entry's scales in shared memory. A's scales are row-major within a chunk, as TMA writes
// them. A swapped tile has them transposed, because each thread reads two adjacent rows at once.
class ScaleEntry {
 public:
  static constexpr int kRowStep = kSwap ? 4 : 4 * kScaleChunk;

  TS_INLINE ScaleEntry(const Arguments& args, u32 entry)
      : chunk_(args.shared.scales + entry / kScaleChunk * args.shared.scale_chunk_bytes),
        slot_(entry % kScaleChunk) {}

  // The entry `slices` later, which must lie in the same chunk.
  TS_INLINE ScaleEntry after(int slices) const {
    ScaleEntry later = *this;
    later.slot_ += slices;
    return later;
  }

  TS_INLINE int chunk() const { return chunk_; }
  TS_INLINE int a() const { return chunk_ + slot_ * (kSwap ? 4 * kMaxBlockM : 4); }
  TS_INLINE int w() const { return chunk_ + 4 * kMaxBlockM * kScaleChunk + slot_ * kRunScaleBytes; }

 private:
  int chunk_;
  int slot_;
};

// The warp that loads block scales. It uses TMA for A's if their rows are aligned and the tile is full. It
// gathers all others with cp.async, one chunk ahead, because a gather's slowest request takes longer than the
// load of an A or W tile.
class ScaleLoader {
 public:
  TS_INLINE ScaleLoader(const Arguments& args, const ptx::TensorMap& a_scales)
      : args_(args), a_scales_(a_scales), position_(args, 1) {}

  TS_INLINE void start_tile(const Tile& tile) {
    tile_ = tile;
    tma_loads_a_ = !kSwap && args_.tma_loads_a_scales && tile.m + block_m(args_) <= args_.m;
    if constexpr (Gemm::kGathered) {
#pragma unroll
      for (int row = ptx::lane(); row < kMaxBlockM; row += 32)
        source_rows()[row] = args_.a_rows[min(tile.m + row, tile.m_end - 1)];
      __syncwarp();
    }
  }

  TS_INLINE void load_tile() {
    const KRange range = tile_.k;
#pragma unroll 1
    for (int i = 0; i < range.count; ++i, position_.advance(args_)) {
      const Mbarrier full = stage_full(position_.stage);
      const int slot = static_cast<u32>(position_.scale_entry) % kScaleChunk;
      const int chunk_entry = position_.scale_entry - slot;
      const int chunk_block = (range.first + i) * kSlices - slot;
      stage_empty(position_.stage).wait(position_.phase);
      if (i > 0 && slot > 0) {
        full.arrive();
        continue;
      }
      if (tma_loads_a_ && ptx::elect()) {
        const u32 target = ptx::shared_address(ScaleEntry(args_, chunk_entry).chunk());
        full.expect(4 * kScaleChunk * block_m(args_));
        ptx::tma_load({target, full}, a_scales_, tile_.m, chunk_block);
      }
      if (i == 0) gather(chunk_entry, chunk_block);
      full.arrive_after_cp_async();
      const int next_entry = chunk_entry + kScaleChunk;
      gather(next_entry < args_.shared.scale_entries ? next_entry : 0, chunk_block + kScaleChunk);
    }
  }

 private:
  static TS_INLINE int blocks_in(u32 extent) { return (extent + kScaleBlock - 1) / kScaleBlock; }

  // The tile's part of the index. In L1 it would not survive the gathers.
  TS_INLINE int* source_rows() const { return ptx::shared_pointer<int>(args_.shared.scales) - kMaxBlockM; }

  // Fetches this tile's part of a chunk. Blocks past the end of K repeat the last scale, which is harmless
  // because their operands are zero. Rows past M or N are skipped, since their results are never stored.
  TS_INLINE void gather(int chunk_entry, int chunk_block) const {
    constexpr int kNoRow = 256;
    constexpr int kRowsAtOnce = 32 / kScaleChunk;
    const KRange range = tile_.k;
    const int slot = ptx::lane() % kScaleChunk;
    const bool in_range =
        static_cast<u32>(chunk_block + slot - range.first * kSlices) < range.count * kSlices;
    const int first = in_range ? ptx::lane() / kScaleChunk : kNoRow;
    const long long k_blocks = blocks_in(args_.k);
    const int k_block = min(chunk_block + slot, blocks_in(args_.k) - 1);
    const ScaleEntry entry = ScaleEntry(args_, chunk_entry).after(slot);

#pragma unroll 1
    for (int run = first; run_start(run) < min(block_n(args_), args_.n - tile_.n); run += kRowsAtOnce) {
      const int row = Gemm::kGated ? weight_row(args_, tile_.n + run_start(run)) : tile_.n + run_start(run);
      const int block = tile_.group * blocks_in(args_.n) + row / kScaleBlock;
      ptx::cp_async_4(ptx::shared_address(entry.w() + 4 * run), args_.w_scale + block * k_blocks + k_block);
    }
    if (!tma_loads_a_) {
      const float* source = args_.a_scale + (tile_.m + first) * k_blocks + k_block;
      const int rows = min(block_m(args_), tile_.m_end - tile_.m);
#pragma unroll 4
      for (int row = first; row < rows; row += kRowsAtOnce, source += kRowsAtOnce * k_blocks) {
        if constexpr (Gemm::kGathered) source = args_.a_scale + source_rows()[row] * k_blocks + k_block;
        ptx::cp_async_4(ptx::shared_address(entry.a() + ScaleEntry::kRowStep * row), source);
      }
    }
    __syncwarp();
  }

  const Arguments& args_;
  const ptx::TensorMap& a_scales_;
  RingPosition position_;
  Tile tile_{};
  bool tma_loads_a_ = false;
};

// The factors for one thread's partial accumulators of one slice, in the warp's 16 rows from tile row `row`.
class SliceScales {
 public:
  SliceScales() = default;
  // Reads the scales now, before the MMAs use up shared memory's bandwidth. A swapped tile has too many
  // scales of A to keep in registers, so `of` reads those.
  TS_INLINE SliceScales(const ScaleEntry& entry, int row) : a_(entry.a()) {
    if constexpr (kSwap) {
      w_[0] = read<float>(entry.w() + 4 * (row / kScaleRun));
    } else {
      const int upper = a_ + ScaleEntry::kRowStep * (row + ptx::lane() / 4);
      rows_ = {read<float>(upper), read<float>(upper + 8 * ScaleEntry::kRowStep)};
#pragma unroll
      for (int run = 0; run < kRuns; run += 4) {
        const float4 four = read<float4>(entry.w() + 4 * run);
        w_[run] = four.x, w_[run + 1] = four.y, w_[run + 2] = four.z, w_[run + 3] = four.w;
      }
    }
  }

  // The factors for the four accumulators of fragment `group`.
  TS_INLINE float4 of(int group) const {
    if constexpr (kSwap) {
      const float2 a = read<float2>(a_ + 8 * (4 * group + ptx::lane() % 4));
      return {a.x * w_[0], a.y * w_[0], a.x * w_[0], a.y * w_[0]};
    } else {
      const float w = w_[run_at(8 * group)];
      return {rows_.x * w, rows_.x * w, rows_.y * w, rows_.y * w};
    }
  }

 private:
  static constexpr int kRuns = kSwap ? 1 : kRunScaleBytes / 4;

  template <typename T>
  static TS_INLINE T read(int offset) {
    return *ptx::shared_pointer<T>(offset);
  }

  int a_;
  float2 rows_;
  float w_[kRuns];
};

}  // namespace tilesweep::hopper
