// Thread and cluster coordinates, shared memory addresses and register budgets.
#pragma once

#include "kernels/common/basics.h"

namespace tilesweep::ptx {

constexpr u32 kFullMask = 0xffffffff;

extern __shared__ __align__(1024) unsigned char dynamic_shared[];

TS_INLINE u32 shared_address(int offset) {
  return static_cast<u32>(__cvta_generic_to_shared(dynamic_shared)) + offset;
}

template <typename T>
TS_INLINE T* shared_pointer(int offset) {
  return reinterpret_cast<T*>(dynamic_shared + offset);
}

// Maps a shared memory address to the same offset in the cluster's CTA `rank`.
TS_INLINE u32 address_in_cta(u32 address, int rank) {
  u32 mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

// Prefetches the 128-byte line of `address` into L2.
TS_INLINE void prefetch_line(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

TS_INLINE int lane() { return threadIdx.x % 32; }

// The shuffle tells the compiler that all lanes agree, so what derives from this stays in uniform registers.
TS_INLINE int warp() { return __shfl_sync(kFullMask, threadIdx.x / 32, 0); }

// Warp-wide primitives, behind an interface that AMD's wavefronts also have. The warp must be converged.
struct Lanes {
  static constexpr int kCount = 32;
  static TS_INLINE int index() { return lane(); }
  static TS_INLINE int read(int value, int lane) { return __shfl_sync(kFullMask, value, lane); }
  static TS_INLINE int count(bool condition) { return __popc(__ballot_sync(kFullMask, condition)); }
};

// True in one lane of a converged warp, the same one every time.
TS_INLINE bool elect() {
  u32 chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(chosen));
  return chosen != 0;
}

TS_INLINE int cluster_rank() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

template <int Registers>
TS_INLINE void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
TS_INLINE void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

}  // namespace tilesweep::ptx
