// The dynamic scheduler of sm_100 and later; kernels/scheduler/tile_loop.h has the interface.
//
// The grid has a cluster along x for each tile. A running cluster cancels one that has not started, and takes
// its tile. One CTA asks, a tile ahead, and its answer goes to the others exactly when there are any.
#pragma once

#include "kernels/ptx/copy.cuh"
#include "kernels/ptx/launch_control.cuh"
#include "kernels/ptx/warp.cuh"

namespace tilesweep {

// It owns 24 bytes of shared memory at `Offset`. Every thread of the cluster calls `serve` and `next`.
template <int Offset, bool Clustered>
class LaunchControlScheduler {
 public:
  template <typename Arguments>
  static TS_DEVICE void init_barriers(const Arguments&) {
    answered().init(1);
    ptx::fence_barrier_init();
  }

  template <typename Arguments>
  static TS_DEVICE void serve(const Arguments&) {
    if (threadIdx.x == 0) answered().arrive_expecting(ptx::kCancelAnswerBytes);
    // After this every CTA is running, has read the last answer and expects the next.
    ptx::fence_for_copy_engine();
    __syncwarp();
    Clustered ? ptx::sync_cluster() : __syncthreads();
    if (threadIdx.x == 0 && (!Clustered || ptx::cluster_rank() == 0)) {
      ptx::try_cancel<Clustered>(ptx::shared_address(Offset), answered());
    }
    __syncwarp();
  }

  template <typename Arguments>
  TS_DEVICE int next(const Arguments& args, int) {
    answered().wait(phase_);
    phase_ ^= 1;
    const int none = gridDim.x;
    const int index = ptx::cancelled_cta(ptx::shared_address(Offset), none);
    if (index != none) serve(args);  // To ask again after a refusal is undefined.
    return index;
  }

 private:
  static TS_DEVICE ptx::Mbarrier answered() {
    return {ptx::shared_address(Offset + ptx::kCancelAnswerBytes)};
  }

  ptx::u32 phase_ = 0;
};

}  // namespace tilesweep
