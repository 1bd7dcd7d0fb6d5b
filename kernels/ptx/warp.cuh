// cp.async, ldmatrix and mma.sync, of sm_80 and later, and the cluster operations that go with them on sm_90.
#pragma once

#include "kernels/ptx/barrier.cuh"

namespace tilesweep::ptx {

// If `wanted`, copies 16 bytes, or writes zeros if `zeros`. It is predicated because a branch would split the
// caller's basic block, and so its instruction schedule.
TS_INLINE void cp_async_16(bool wanted, u32 target, const void* source, bool zeros) {
  asm volatile(
      "{ .reg .pred wanted, zeros; setp.ne.b32 wanted, %2, 0; setp.ne.b32 zeros, %3, 0;\n"
      "@wanted cp.async.cg.shared.global.L2::128B [%0], [%1], 16, zeros; }" ::"r"(target),
      "l"(source), "r"(int{wanted}), "r"(int{zeros})
      : "memory");
}

TS_INLINE void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all but this thread's last `Pending` groups of copies.
template <int Pending>
TS_INLINE void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

// Each 8 lanes give the row addresses of one matrix of 8 x 16 bytes.
TS_INLINE void ldmatrix_x4(u32 (&words)[4], u32 row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
               : "r"(row)
               : "memory");
}

#define TS_MMA_SYNC(name, shape, type)                                       \
  TS_INLINE void name(float* c, const u32* a, const u32* b) {                \
    asm("mma.sync.aligned." shape ".row.col.f32." type "." type              \
        ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7},"                           \
        " {%8, %9}, {%0, %1, %2, %3};"                                       \
        : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                     \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1])); \
  }
TS_MMA_SYNC(mma_bf16, "m16n8k16", "bf16")
TS_MMA_SYNC(mma_fp16, "m16n8k16", "f16")
TS_MMA_SYNC(mma_fp8, "m16n8k32", "e4m3")
#undef TS_MMA_SYNC

// A cluster barrier that also makes each CTA's writes to its shared memory visible to the others. A plain
// release fence would wait for writes to global memory too.
TS_INLINE void sync_cluster() {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
  asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
#else
  asm volatile("fence.acq_rel.cluster;" ::: "memory");
#endif
  cluster_arrive();
  cluster_wait();
}

// Maps a pointer into shared memory to the same offset in the cluster's CTA `rank`.
template <typename T>
TS_INLINE const T* pointer_in_cta(const T* pointer, int rank) {
  const T* mapped;
  asm("mapa.u64 %0, %1, %2;" : "=l"(mapped) : "l"(pointer), "r"(rank));
  return mapped;
}

}  // namespace tilesweep::ptx
