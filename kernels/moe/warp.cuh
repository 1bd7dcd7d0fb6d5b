// What the MoE kernels need of a warp and of the stream, on NVIDIA and AMD GPUs.
#pragma once

#include "kernels/moe/definition.h"
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#include "kernels/ptx/barrier.cuh"
#endif

namespace tilesweep::moe {

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
using ptx::let_next_kernel_start;
using ptx::wait_for_previous_kernel;
#else
TS_INLINE void let_next_kernel_start() {}
TS_INLINE void wait_for_previous_kernel() {}
#endif

TS_INLINE u32 lane() { return threadIdx.x % kWarpLanes; }
TS_INLINE u32 warp() { return threadIdx.x / kWarpLanes; }

#if defined(__CUDA_ARCH__)
TS_INLINE u32 ballot(bool condition) { return __ballot_sync(~0U, condition); }
TS_INLINE i32 read_lane(i32 value, u32 from) { return __shfl_sync(~0U, value, from); }
#else
TS_INLINE u32 ballot(bool condition) {
  return __ballot(condition) >> threadIdx.x % warpSize / kWarpLanes * kWarpLanes;
}
TS_INLINE i32 read_lane(i32 value, u32 from) { return __shfl(value, from, kWarpLanes); }
#endif

// The lanes that hold the same value as this one, which is from 0 to Largest.
template <int Largest>
TS_INLINE u32 lanes_with(i32 value) {
  u32 same = ~0U;
#pragma unroll
  for (int bit = 1; bit <= Largest; bit *= 2) {
    const bool set = (value & bit) != 0;
    const u32 lanes = ballot(set);
    same &= set ? lanes : ~lanes;
  }
  return same;
}

// The sum over this lane and those below it.
TS_INLINE i32 inclusive_scan(i32 value) {
#pragma unroll
  for (u32 distance = 1; distance < kWarpLanes; distance *= 2) {
    const i32 lower = read_lane(value, (lane() - distance) % kWarpLanes);
    if (lane() >= distance) value += lower;
  }
  return value;
}

}  // namespace tilesweep::moe
