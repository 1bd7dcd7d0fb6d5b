// Quantises rows, or 1x128 groups, to FP8 or INT8 on NVIDIA (sm80 and later) and AMD GPUs.
//
// A team of TEAM_LANES threads reads a segment into registers, reduces its largest magnitude (amax) and
// writes it out quantised. Only a segment that is too wide for a block's registers is read twice.
//
// Macros: INPUT, OUTPUT, VECTOR, ELEMENTS_PER_THREAD, STREAM_INPUT, BLOCK_THREADS, TEAM_LANES,
// TEAMS_ALONG_ROW and ONE_PASS.
#include "kernels/quant/definition.h"
#include "kernels/quant/team.cuh"
#include "kernels/quant/vector.cuh"
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define TS_OVERLAPS_KERNELS
#include "kernels/ptx/barrier.cuh"
#endif

namespace tilesweep::quant {

using Vector = VECTOR<INPUT>;
constexpr int kVectors = ELEMENTS_PER_THREAD / Vector::kSize;
constexpr u32 kVectorStride = TEAM_LANES * Vector::kSize;
constexpr u32 kPassWidth = TEAM_LANES * ELEMENTS_PER_THREAD;
constexpr int kFewRows = 128;
constexpr u32 kBlockRows = BLOCK_THREADS / TEAM_LANES / TEAMS_ALONG_ROW;
static_assert(kBlockRows * TEAMS_ALONG_ROW * TEAM_LANES == BLOCK_THREADS);
static_assert(TEAM_LANES <= kWarpLanes || TEAM_LANES == BLOCK_THREADS);

// One thread's part of a pass. The pointers are at its first element, and `left` counts from there to the end
// of the segment. What lies beyond reads as zero.
struct Fragment {
  Vector vectors[kVectors];

  TS_INLINE Fragment(const INPUT* x, i32 left) {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      if (i * i32{kVectorStride} < left) vectors[i].load<STREAM_INPUT && ONE_PASS>(x + i * kVectorStride);
    }
  }

#if defined(TS_OVERLAPS_KERNELS)
  static TS_INLINE void prefetch(const INPUT* x, i32 left) {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      if (i * i32{kVectorStride} < left) ptx::prefetch_line(x + i * kVectorStride);
    }
  }
#endif

  TS_INLINE float amax() const { return Vector::amax(vectors); }

  TS_INLINE void store(OUTPUT* q, i32 left, float factor) const {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      if (i * i32{kVectorStride} < left) vectors[i].store(q + i * kVectorStride, factor);
    }
  }
};

// Returns the scale.
TS_INLINE float quantize_segment(const INPUT* x, OUTPUT* q, i32 left, int turn) {
  const Fragment first(x, left);
  float amax = first.amax();
  if constexpr (!ONE_PASS) {
    for (i64 at = kPassWidth; at < left; at += kPassWidth)
      amax = fmaxf(amax, Fragment(x + at, left - at).amax());
  }
  const float scale = scale_for<OUTPUT>(max_of_team<TEAM_LANES>(amax, turn));
  const float factor = 1.0f / scale;
  first.store(q, left, factor);
  if constexpr (!ONE_PASS) {
    for (i64 at = kPassWidth; at < left; at += kPassWidth)
      Fragment(x + at, left - at).store(q + at, left - at, factor);
  }
  return scale;
}

extern "C" __global__ void __launch_bounds__(BLOCK_THREADS) quant_rowwise(const Arguments call) {
  const u32 team = TEAM_LANES == BLOCK_THREADS ? 0 : threadIdx.x / TEAM_LANES;
  const u32 lane = threadIdx.x - team * TEAM_LANES;
  const u32 segment = blockIdx.x * TEAMS_ALONG_ROW + team % TEAMS_ALONG_ROW;
  const u32 column = segment * call.segment_width + lane * Vector::kSize;
  const i32 left = segment < call.segments ? i32(width_of_segment(call, segment) - lane * Vector::kSize) : 0;
#if defined(TS_OVERLAPS_KERNELS)
  // Unlike a load, a prefetch is safe while the previous kernel writes. It pays only when the grid is a
  // single wave.
  const i64 first_row = blockIdx.y * kBlockRows + team / TEAMS_ALONG_ROW;
  if (call.rows <= kFewRows && first_row < call.rows) {
    Fragment::prefetch(static_cast<const INPUT*>(call.x) + first_row * call.x_stride + column, left);
  }
  ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();
#endif

  // Teams past the last row or segment read and write nothing, but still take part in the shuffles and
  // barriers.
  int turn = 0;
#pragma unroll 1
  for (i64 top = blockIdx.y * kBlockRows; top < call.rows; top += gridDim.y * kBlockRows, turn ^= 1) {
    const i64 row = top + team / TEAMS_ALONG_ROW;
    const i32 own = row < call.rows ? left : 0;
    const float scale =
        quantize_segment(static_cast<const INPUT*>(call.x) + row * call.x_stride + column,
                         static_cast<OUTPUT*>(call.q) + row * call.q_stride + column, own, turn);
    if (lane == 0 && own > 0) call.scales[row * call.segments + segment] = scale;
  }
}

}  // namespace tilesweep::quant
