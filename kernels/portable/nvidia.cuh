// The portable GEMM's primitives on NVIDIA GPUs: mma.sync, ldmatrix and cp.async.
#pragma once

#include "kernels/portable/variant.cuh"

#if defined(__CUDACC__)
#include "kernels/ptx/copy.cuh"
#include "kernels/ptx/warp.cuh"

#define TS_KERNEL(threads) __global__ void __launch_bounds__(threads, 1)
#endif

#define TS_HAS_CP_ASYNC

namespace tilesweep::portable {

constexpr MmaUnit kUnit = kMmaSync;
constexpr int kStepChunks = 2;  // Of K, in one `multiply`.

TS_INLINE int thread_index() { return threadIdx.x; }
TS_INLINE int cta_index() { return blockIdx.x; }
TS_INLINE int split_index() { return kClustered ? blockIdx.y : 0; }
TS_INLINE void sync_cta() { __syncthreads(); }
TS_INLINE void scheduling_barrier() {}  // ptxas needs no such limit to avoid spills.
TS_INLINE u8* shared_memory() { return ptx::shared_pointer<u8>(0); }

// The word that starts `bytes` into a pair.
TS_INLINE u32 funnel_shift(u32 low, u32 high, int bytes) { return __funnelshift_r(low, high, 8 * bytes); }

using ptx::Lanes;

// A split-K cluster is a column of the grid.
TS_INLINE void sync_splits() {
  if constexpr (kClustered) return ptx::sync_cluster();
  sync_cta();
}
template <typename T>
TS_INLINE const T* in_split(const T* shared, int split) {
  if constexpr (kClustered) return ptx::pointer_in_cta(shared, split);
  return shared;
}

#if __CUDA_ARCH__ >= 900
constexpr bool kDependentLaunch = true;
using ptx::let_next_kernel_start;
using ptx::wait_for_previous_kernel;
#else
constexpr bool kDependentLaunch = false;
TS_INLINE void let_next_kernel_start() {}
TS_INLINE void wait_for_previous_kernel() {}
#endif
using ptx::prefetch_line;

// W is the 16-row operand of mma.m16n8, and A its 8-row operand. A block takes two instructions, and a tile
// with 8 rows of A omits the second.
struct Fragment {
  u32 words[4];
};
using MmaAccumulator = float[8];

TS_INLINE FragmentSource w_source(int lane) { return {lane % 16, lane / 16}; }
TS_INLINE FragmentSource a_source(int lane) { return {lane % 8 + lane / 16 * 8, lane / 8 % 2}; }
TS_INLINE Coordinate lane_origin(int lane) { return {lane % 4 * 2, lane / 4}; }
TS_INLINE Coordinate accumulator_offset(int i) { return {i / 4 * 8 + i % 2, i / 2 % 2 * 8}; }

TS_INLINE void read_fragment(Fragment& fragment, int chunk, int skip) {
  ptx::ldmatrix_x4(fragment.words, ptx::shared_address(chunk + skip));
}

TS_INLINE void multiply(MmaAccumulator& acc, const Fragment& w, const Fragment& a) {
#pragma unroll
  for (int half = 0; half < (kVariant.block_m > 8 ? 2 : 1); ++half) {
    if constexpr (Gemm::kFp8) {
      ptx::mma_fp8(acc + 4 * half, w.words, a.words + 2 * half);
    } else if constexpr (kIsSame<Gemm::Input, Fp16>) {
      ptx::mma_fp16(acc + 4 * half, w.words, a.words + 2 * half);
    } else {
      ptx::mma_bf16(acc + 4 * half, w.words, a.words + 2 * half);
    }
  }
}

}  // namespace tilesweep::portable
