// What the host and the portable GEMM must agree on. This file compiles as host code and as device code.
#pragma once

#include "kernels/common/four_bit.h"

namespace tilesweep::portable {

// Every GPU's MMA is wrapped to compute one block of 16 x 16 accumulators.
constexpr int kBlock = 16;
constexpr int kChunkBytes = 16;   // What a thread copies at once.
constexpr int kSliceBytes = 128;  // Of a row in shared memory. A K tile is a few of these slices.
constexpr int kSliceChunks = kSliceBytes / kChunkBytes;
constexpr int kPackedPerRow = 2;  // The chunks of 4-bit codes for one row of a slice.
constexpr int kGatedScales = 4;   // A tile's gates lie in at most two blocks of scales, and so do its ups.
constexpr int kMaxSplits = 8;
constexpr int kMaxRegisters = 255;

// What a kernel is compiled for.
struct Variant {
  int block_m, block_n, slices, stages;
  int warps, warps_k;
  bool fp8, block_scaled;
  bool aligned;  // Every row of A and W starts and ends at a multiple of 16 bytes.
  int packed_registers =
      0;  // What a thread holds of a slice of 4-bit weights at a time, or 0 for other weights.
};

// A chunk of codes, and the scales and zero points of its groups. Legal configs must not depend on the group
// size, so INT4 counts as its smallest.
constexpr int packed_registers(four_bit::Format format) {
  return format == four_bit::Format::none ? 0 : format == four_bit::Format::mxfp4 ? 6 : 8;
}

// The properties of a GPU's MMA instruction and compiler.
struct MmaUnit {
  int lanes;
  int fragment_registers;
  int overhead_registers;   // For addresses and temporaries.
  int shifting_registers;   // The extra for rows that are not aligned.
  int unpacking_registers;  // The extra for each chunk of 4-bit codes that a thread takes from a K tile.
  bool has_cp_async;
};
constexpr MmaUnit kMmaSync{32, 4, 40, 0, 4, true};
constexpr MmaUnit kMfma{64, 4, 76, 16, 4, false};
constexpr MmaUnit kWmma11{32, 8, 64, 56, 42, false};
constexpr MmaUnit kWmma12{32, 4, 64, 24, 24, false};

// How a CTA's warps, registers and shared memory are spent.
struct Layout {
  constexpr Layout(const Variant& variant, const MmaUnit& unit)
      : threads(variant.warps * unit.lanes),
        async(unit.has_cp_async && variant.aligned && variant.packed_registers == 0) {
    arrange_warps(variant);
    if (warps_m == 0) return;
    spend_registers(variant, unit);
    spend_shared_memory(variant);
  }

  int threads;
  bool async;       // Tiles are loaded with cp.async. Otherwise they pass through registers.
  int warps_m = 0;  // 0 if the warps cannot share the tile evenly.
  int warps_n = 0;
  int blocks_m = 0;  // For each warp.
  int blocks_n = 0;
  int ahead = 0;      // K tiles in flight.
  int registers = 0;  // An estimate.
  int buffers = 0;
  int slice_scales = 0;  // One for each row of A, then one for each block of W, or kGatedScales.
  int buffer_bytes = 0;
  int staged_pitch = 0;   // The row stride in floats of the accumulators that the epilogue stages.
  int staged_blocks = 0;  // How many of its blocks along M a warp stages at a time.
  int staged_rows = 0;
  int shared_bytes = 0;

 private:
  static constexpr int min(int a, int b) { return a < b ? a : b; }
  static constexpr int max(int a, int b) { return a > b ? a : b; }

  // The warp tile that is closest to square reads the least shared memory.
  constexpr void arrange_warps(const Variant& variant) {
    const int all_m = max(variant.block_m / kBlock, 1);
    const int all_n = variant.block_n / kBlock;
    const int warps = variant.warps / variant.warps_k;
    for (int m = 1; m <= warps; m *= 2) {
      const int n = warps / m;
      if (all_m % m != 0 || all_n % n != 0) continue;
      if (warps_m != 0 && all_m / m + all_n / n >= blocks_m + blocks_n) continue;
      warps_m = m, warps_n = n;
      blocks_m = all_m / m, blocks_n = all_n / n;
    }
  }

  constexpr void spend_registers(const Variant& variant, const MmaUnit& unit) {
    constexpr int kHeadroom = 40;
    const int accumulators = blocks_m * blocks_n * kBlock * kBlock / unit.lanes * (variant.fp8 ? 2 : 1);
    constexpr int kFetchingScales = 16;
    const int scales = variant.block_scaled ? 4 * blocks_m + blocks_n + kFetchingScales : 0;
    registers =
        unit.overhead_registers + accumulators + scales + 2 * (blocks_m + blocks_n) * unit.fragment_registers;
    ahead = variant.stages - 1;
    if (async) return;
    const int rows = threads / kSliceChunks;
    const bool packed = variant.packed_registers > 0;
    const int passes =
        (variant.block_m + rows - 1) / rows + (packed ? 0 : (variant.block_n + rows - 1) / rows);
    const int packed_passes = (kPackedPerRow * variant.block_n * variant.slices + threads - 1) / threads;
    const int tile =
        passes * variant.slices * (variant.aligned ? 4 : 8) + packed_passes * variant.packed_registers;
    constexpr int kUnpacking = 24;
    if (packed) registers += kUnpacking + unit.unpacking_registers * packed_passes;
    registers += 2 * passes + (variant.aligned ? 0 : unit.shifting_registers);
    // A K tile's loads may be issued before the tile that it replaces has left the registers.
    ahead = min(ahead, registers + 2 * tile + max(tile, kHeadroom) <= kMaxRegisters ? 2 : 1);
    registers += ahead * tile;
  }

  constexpr void spend_shared_memory(const Variant& variant) {
    buffers = async ? variant.stages : 2;
    slice_scales = variant.block_scaled ? variant.block_m + max(variant.block_n / kBlock, kGatedScales) : 0;
    const int scale_rows = (4 * variant.slices * slice_scales + kSliceBytes - 1) / kSliceBytes;
    buffer_bytes = (variant.slices * (variant.block_m + variant.block_n) + scale_rows) * kSliceBytes;

    staged_pitch = variant.block_n + 4;  // The padding avoids bank conflicts.
    const int rows = min(warps_m * kBlock, variant.block_m);
    const int bytes = 4 * variant.warps_k * rows * staged_pitch;
    staged_blocks = max(1, min(blocks_m, buffers * buffer_bytes / bytes));
    staged_rows = staged_blocks * rows;
    shared_bytes = max(buffers * buffer_bytes, staged_blocks * bytes);
  }
};

constexpr int kSchedulerBytes = 32;  // For cluster launch control, at the end of shared memory.

struct Arguments {
  int m, n, k, groups;
  int tiles_m, tiles_n;
  int group_size_m;
  int clusters;  // In the grid.
  int splits;
  int k_tiles_per_split;  // The first `long_splits` take one more.
  int long_splits;
  int a_scale_step, w_scale_step;  // 1, or 0 for one scale a matrix.
  long long a_row_bytes, w_row_bytes, ldd;
  const unsigned char* a;
  const unsigned char* w;
  void* d;
  const void* bias;
  const float* a_scale;
  const float* w_scale;
  const int* offsets;
  const int* a_rows;
};

}  // namespace tilesweep::portable
