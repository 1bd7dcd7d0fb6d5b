// Barriers within a CTA, within a cluster and between kernels.
#pragma once

#include "kernels/ptx/basics.cuh"

namespace tilesweep::ptx {

// An mbarrier in shared memory, which counts arrivals and transaction bytes.
struct Mbarrier {
  u32 address;

  TS_INLINE void init(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(arrivals) : "memory");
  }
  TS_INLINE void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address) : "memory");
  }
  TS_INLINE void arrive_at(int rank) const {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(address_in_cta(address, rank))
                 : "memory");
  }
  TS_INLINE void expect(int bytes) const {
    asm volatile("mbarrier.expect_tx.shared::cta.b64 [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
  }
  TS_INLINE void arrive_expecting(int bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address), "r"(bytes)
                 : "memory");
  }
  TS_INLINE void arrive_expecting_at(int rank, int bytes) const {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cluster.b64 _, [%0], %1;" ::"r"(address_in_cta(address, rank)),
        "r"(bytes)
        : "memory");
  }
  // Arrives once this thread's earlier cp.async copies are complete.
  TS_INLINE void arrive_after_cp_async() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address) : "memory");
  }
  // Waits for the end of the phase with this parity. On a new barrier, parity 1 passes at once.
  TS_INLINE void wait(u32 parity) const {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(address),
        "r"(parity)
        : "memory");
  }
};

// Makes initialised mbarriers visible to the cluster and to TMA.
TS_INLINE void fence_barrier_init() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

// Unlike with __syncthreads, warps may reach this barrier from different places in the code.
TS_INLINE void sync_cta() { asm volatile("barrier.sync 0;" ::: "memory"); }

TS_INLINE void named_sync(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

TS_INLINE void cluster_arrive() { asm volatile("barrier.cluster.arrive.relaxed.aligned;" ::: "memory"); }
TS_INLINE void cluster_wait() { asm volatile("barrier.cluster.wait.aligned;" ::: "memory"); }

// For a flag in global memory that one CTA sets and another waits for.
TS_INLINE void store_release(u64* flag, u64 value) {
  asm volatile("st.release.gpu.global.u64 [%0], %1;" ::"l"(flag), "l"(value) : "memory");
}
TS_INLINE u64 load_acquire(const u64* flag) {
  u64 value;
  asm volatile("ld.acquire.gpu.global.u64 %0, [%1];" : "=l"(value) : "l"(flag) : "memory");
  return value;
}

// Programmatic dependent launch: a kernel may start while the previous one runs. It must not touch global
// memory until this returns.
TS_INLINE void wait_for_previous_kernel() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
TS_INLINE void let_next_kernel_start() { asm volatile("griddepcontrol.launch_dependents;"); }

}  // namespace tilesweep::ptx
