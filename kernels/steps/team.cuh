// The threads that reduce a row: part of a warp, a warp, a block, or the blocks of a cluster.
#pragma once

#include "kernels/quant/team.cuh"
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define TS_SM90_LAUNCH  // Clusters, and overlap with the neighbouring kernels.
#include "kernels/ptx/copy.cuh"
#endif

namespace tilesweep::steps {

using quant::kWarpLanes;

// Each reduces non-negative floats, and gives every lane the same bits.
struct Sum {
  static TS_INLINE float of(float a, float b) { return a + b; }

  template <int Lanes>
  static TS_INLINE float of_lanes(float value) {
#pragma unroll
    for (int distance = 1; distance < Lanes; distance *= 2) {
#if defined(__CUDA_ARCH__)
      value += __shfl_xor_sync(~0U, value, distance);
#else
      value += bits_float(__shfl_xor(float_bits(value), distance, kWarpLanes));
#endif
    }
    return value;
  }
};

struct Maximum {
  static TS_INLINE float of(float a, float b) { return fmaxf(a, b); }

  template <int Lanes>
  static TS_INLINE float of_lanes(float value) {
    return bits_float(quant::max_of_lanes<Lanes>(float_bits(value)));
  }
};

// `Lanes` threads in each of `Blocks` blocks. Every thread of those blocks must make the same calls.
//
// The warps' results meet in two sets of slots, used in turn, so that a warp that runs ahead cannot overwrite
// what another has yet to read.
template <int Lanes, int Blocks>
class Team {
 public:
  TS_INLINE Team() {
#if defined(TS_SM90_LAUNCH)
    if constexpr (Blocks > 1) {
      if (threadIdx.x == 0) {
        barrier(0).init(1);
        barrier(1).init(1);
      }
      ptx::fence_barrier_init();
      __syncwarp();
      ptx::cluster_arrive();
      ptx::cluster_wait();
    }
#endif
  }

  template <typename Operation>
  TS_INLINE float reduce(float value) {
    if constexpr (Lanes <= kWarpLanes && Blocks == 1) {
      return Operation::template of_lanes<Lanes>(value);
    } else {
      const float* const slots = share(Operation::template of_lanes<kWarpLanes>(value));
      constexpr int kReaders = kIsSame<Operation, Maximum> ? kWarpLanes : lanes_for(kWarps);
      const int reader = threadIdx.x % kReaders;
      float result = reader < kWarps ? slots[reader] : 0.0f;
#pragma unroll
      for (int first = kReaders; first < kWarps; first += kReaders) {
        if (first + reader < kWarps) result = Operation::of(result, slots[first + reader]);
      }
      return Operation::template of_lanes<kReaders>(result);
    }
  }

 private:
  static constexpr int kBlockWarps = (Lanes + kWarpLanes - 1) / kWarpLanes;
  static constexpr int kWarps = Blocks * kBlockWarps;
  static_assert(Blocks == 1 || Lanes % kWarpLanes == 0);

  struct Shared {
    u64 barriers[2];
    float slots[2][kWarps];
  };

  static TS_INLINE Shared& shared() {
    __shared__ Shared memory;
    return memory;
  }

  // The fewest that a shuffle can span.
  static TS_INLINE constexpr int lanes_for(int count) {
    return count > 16 ? 32 : count > 8 ? 16 : count > 4 ? 8 : count > 2 ? 4 : 2;
  }

#if defined(TS_SM90_LAUNCH)
  static TS_INLINE u32 address_of(const void* place) { return __cvta_generic_to_shared(place); }
  static TS_INLINE ptx::Mbarrier barrier(u32 set) { return {address_of(&shared().barriers[set])}; }
#endif

  // Returns the values of all the team's warps.
  TS_INLINE const float* share(float of_warp) {
    const u32 round = rounds_++;
    float* const slots = shared().slots[round % 2];
    const u32 warp = threadIdx.x / kWarpLanes;
    const u32 lane = threadIdx.x % kWarpLanes;
#if defined(TS_SM90_LAUNCH)
    if constexpr (Blocks > 1) {
      const ptx::Mbarrier filled = barrier(round % 2);
      if (threadIdx.x == 0) filled.arrive_expecting(kWarps * sizeof(float));
      const u32 slot = address_of(slots + ptx::cluster_rank() * kBlockWarps + warp);
      if (lane < Blocks) ptx::st_async(lane, slot, float_bits(of_warp), filled);
      filled.wait(round / 2 % 2);
      return slots;
    }
#else
    static_assert(Blocks == 1, "clusters need sm90");
#endif
    if (lane == 0) slots[warp] = of_warp;
    __syncthreads();
    return slots;
  }

  u32 rounds_ = 0;
};

}  // namespace tilesweep::steps
