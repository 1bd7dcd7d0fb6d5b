// Barriers within a CTA, within a cluster and between kernels.
#pragma once

#include "kernels/ptx/basics.cuh"

namespace tilesweep::ptx {

// A barrier in shared memory that counts arrivals and bytes.
struct Mbarrier {
  u32 address;

  TS_DEVICE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  TS_DEVICE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  TS_DEVICE void arrive_at(int rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_at(address, rank)) : "memory");
  }
  TS_DEVICE void expect(int bytes) const {
    asm volatile("mbarrier.expect_tx.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  TS_DEVICE void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  TS_DEVICE void arrive_expecting_at(int rank, int bytes) const {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cluster.b64 _, [%0], %1;" ::"r"(address_at(address, rank)),
        "r"(bytes)
        : "memory");
  }
  // Arrives once this thread's earlier copy_float_async calls have landed.
  TS_DEVICE void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }
  // Waits for the end of the phase with this parity. On a new barrier, parity 1 passes at once.
  TS_DEVICE void wait(u32 parity) const {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

// Makes new Mbarriers visible to the cluster and to the copy engine.
TS_DEVICE void fence_barrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

// Unlike __syncthreads, warps may come to it at different places in the code.
TS_DEVICE void sync_cta() { asm volatile("barrier.sync 0;" ::: "memory"); }

TS_DEVICE void named_sync(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

TS_DEVICE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }
TS_DEVICE void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

// For a flag in global memory that one CTA sets and another waits for.
TS_DEVICE void store_release(u64* flag, u64 value) {
  asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(flag), "l"(value) : "memory");
}
TS_DEVICE u64 load_acquire(const u64* flag) {
  u64 value;
  asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
  return value;
}

// A kernel may start while the one before it runs. Until this returns, it must not touch global memory.
TS_DEVICE void wait_for_previous_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
TS_DEVICE void let_next_kernel_start() { asm volatile("griddepcontrol.launch_dependents;"); }

}  // namespace tilesweep::ptx
