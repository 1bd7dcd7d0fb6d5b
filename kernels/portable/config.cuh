// The portable GEMM's variant on the GPU that it is being compiled for.
//
// A buffer in shared memory holds one K tile: for each slice the rows of W and then those of A, and after all
// slices the block scales. A row's chunks are XOR-swizzled by the row number, which avoids bank conflicts.
#pragma once

#include "kernels/portable/variant.cuh"

#if defined(__GFX9__) || defined(__GFX11__) || defined(__GFX12__)
#include "kernels/portable/amd.cuh"
#else
#include "kernels/portable/nvidia.cuh"
#endif

namespace tilesweep::portable {

constexpr Layout kLayout(kVariant, kUnit);
constexpr int kThreads = kLayout.threads;
constexpr int kBlockM = kVariant.block_m;
constexpr int kBlockN = kVariant.block_n;
constexpr int kSlices = kVariant.slices;
constexpr int kElementBytes = Gemm::kFp8 ? 1 : 2;
constexpr int kSliceK = kSliceBytes / kElementBytes;
constexpr int kBlockK = kSlices * kSliceK;
constexpr int kWarpsK = kVariant.warps_k;
constexpr int kBlocksM = kLayout.blocks_m;
constexpr int kBlocksN = kLayout.blocks_n;
constexpr int kLaneAccumulators = kBlock * kBlock / Lanes::kCount;

// MXFP4's weights are at most 6. In fp16 they are held this much larger, which keeps 36 binades of scales.
constexpr float kWeightGain =
    Gemm::kFormat == four_bit::Format::mxfp4 && kIsSame<Gemm::Input, Fp16> ? 0x1p13f : 1.0f;

constexpr int kFirstRowOfA = kBlockN;
constexpr int kSlicePitch = (kBlockN + kBlockM) * kSliceBytes;
constexpr int kScalesOffset = kSlices * kSlicePitch;

static_assert(kLayout.warps_m > 0 && kSlices % kWarpsK == 0 && kLayout.ahead > 0);

TS_INLINE int min(int a, int b) { return a < b ? a : b; }
TS_INLINE int max(int a, int b) { return a > b ? a : b; }

TS_INLINE int swizzled(int row, int chunk) { return (chunk ^ (row % kSliceChunks)) * kChunkBytes; }
TS_INLINE int next_buffer(int offset) {
  return offset == (kLayout.buffers - 1) * kLayout.buffer_bytes ? 0 : offset + kLayout.buffer_bytes;
}

template <typename T>
TS_INLINE T& shared_at(int offset) {
  return *reinterpret_cast<T*>(shared_memory() + offset);
}

// The warps' blocks are interleaved along M and along N, and so are their slices of K.
constexpr int kBlocksApartM = kLayout.warps_m * kBlock;
constexpr int kBlocksApartN = kLayout.warps_n * kBlock;

// Where in a tile a warp's first block starts, and its first slice.
struct WarpPosition {
  int index = thread_index() / Lanes::kCount;
  int n = index % kLayout.warps_n * kBlock;
  int m = index / kLayout.warps_n % kLayout.warps_m * kBlock;
  int k = kWarpsK == 1 ? 0 : index / (kLayout.warps_n * kLayout.warps_m);
};

using Accumulators = MmaAccumulator[kBlocksM][kBlocksN];

}  // namespace tilesweep::portable
