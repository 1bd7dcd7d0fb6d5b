// The dynamic scheduler of sm_100 and later; kernels/scheduler/tile_loop.h has the interface.
//
// The grid has a cluster along x for each tile. A running cluster cancels one that has not started, and takes
// its tile. The first CTA issues try_cancel one tile ahead, and multicasts the response if the cluster has
// other CTAs.
#pragma once

#include "kernels/ptx/copy.cuh"
#include "kernels/ptx/launch_control.cuh"
#include "kernels/ptx/warp.cuh"

namespace tilesweep {

// It owns 24 bytes of shared memory at `Offset`. Every thread of the cluster calls `fetch_tiles` and `next`.
template <int Offset, bool Clustered>
class LaunchControlScheduler {
 public:
  template <typename Arguments>
  static TS_INLINE void init_barriers(const Arguments&) {
    response_barrier().init(1);
    ptx::fence_barrier_init();
  }

  template <typename Arguments>
  static TS_INLINE void fetch_tiles(const Arguments&) {
    if (threadIdx.x == 0) response_barrier().arrive_expecting(ptx::kCancelResponseBytes);
    // After this barrier every CTA is running, has read the previous response and has armed its mbarrier for
    // the next.
    ptx::fence_proxy_async();
    __syncwarp();
    Clustered ? ptx::sync_cluster() : __syncthreads();
    if (threadIdx.x == 0 && (!Clustered || ptx::cluster_rank() == 0)) {
      ptx::try_cancel<Clustered>(ptx::shared_address(Offset), response_barrier());
    }
    __syncwarp();
  }

  template <typename Arguments>
  TS_INLINE int next(const Arguments& args, int) {
    response_barrier().wait(phase_);
    phase_ ^= 1;
    const int none = gridDim.x;
    const int index = ptx::cancelled_cta(ptx::shared_address(Offset), none);
    if (index != none) fetch_tiles(args);  // A try_cancel after a failed one is undefined.
    return index;
  }

 private:
  static TS_INLINE ptx::Mbarrier response_barrier() {
    return {ptx::shared_address(Offset + ptx::kCancelResponseBytes)};
  }

  u32 phase_ = 0;
};

}  // namespace tilesweep
