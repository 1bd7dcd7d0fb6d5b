// The threads that share a segment: part of a warp, a warp, or a whole block.
#pragma once

#include "kernels/common/element.h"

namespace tilesweep::quant {

// An AMD wave of 64 counts as two.
constexpr int kWarpLanes = 32;

// The maximum over each group of `Lanes` lanes, returned in all of them. Non-negative floats compare as their
// bits do.
template <int Lanes>
TS_INLINE u32 max_of_lanes(u32 bits) {
#if defined(__CUDA_ARCH__)
  const u32 other = __shfl_xor_sync(~0U, bits, Lanes / 2);
#else
  const u32 other = __shfl_xor(bits, Lanes / 2, kWarpLanes);
#endif
  return max_of_lanes<Lanes / 2>(other > bits ? other : bits);
}

template <>
TS_INLINE u32 max_of_lanes<1>(u32 bits) {
  return bits;
}

#if defined(__CUDA_ARCH__)
template <>
TS_INLINE u32 max_of_lanes<kWarpLanes>(u32 bits) {
  return __reduce_max_sync(~0U, bits);
}
#endif

// Every thread of the block must call this. `turn` alternates between 0 and 1, so that a warp that runs ahead
// cannot overwrite what another has yet to read, and one barrier is enough.
template <int Lanes>
TS_INLINE float max_of_team(float magnitude, int turn) {
  if constexpr (Lanes <= kWarpLanes) {
    return bits_float(max_of_lanes<Lanes>(float_bits(magnitude)));
  } else {
    __shared__ u32 of_warp[2][Lanes / kWarpLanes];
    const u32 own = max_of_lanes<kWarpLanes>(float_bits(magnitude));
    const u32 lane = threadIdx.x % kWarpLanes;
    if (lane == 0) of_warp[turn][threadIdx.x / kWarpLanes] = own;
    __syncthreads();
    return bits_float(max_of_lanes<kWarpLanes>(lane < Lanes / kWarpLanes ? of_warp[turn][lane] : 0));
  }
}

}  // namespace tilesweep::quant
