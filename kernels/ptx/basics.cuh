// Thread and cluster coordinates, shared memory addresses and register budgets.
#pragma once

#define TS_DEVICE __device__ __forceinline__

namespace tilesweep::ptx {

using u32 = unsigned;
using u64 = unsigned long long;

constexpr u32 kWholeWarp = 0xffffffff;

extern __shared__ __align__(1024) unsigned char dynamic_shared[];

TS_DEVICE u32 shared_address(int offset) {
  return static_cast<u32>(__cvta_generic_to_shared(dynamic_shared)) + offset;
}

template <typename T>
TS_DEVICE T* shared_pointer(int offset) {
  return reinterpret_cast<T*>(dynamic_shared + offset);
}

// The same place in the shared memory of another CTA of the cluster.
TS_DEVICE u32 address_at(u32 address, int rank) {
  u32 mapped;
  asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(mapped) : "r"(address), "r"(rank));
  return mapped;
}

// Starts the 128 bytes around `address` on their way to L2.
TS_DEVICE void prefetch_line(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

TS_DEVICE int lane() { return threadIdx.x % 32; }

// The shuffle tells the compiler that all lanes agree, so what derives from this stays in uniform registers.
TS_DEVICE int warp() { return __shfl_sync(kWholeWarp, threadIdx.x / 32, 0); }

// A converged warp, for code that also runs on other vendors' GPUs.
struct Lanes {
  static constexpr int kCount = 32;
  static TS_DEVICE int index() { return lane(); }
  static TS_DEVICE int read(int value, int lane) { return __shfl_sync(kWholeWarp, value, lane); }
  static TS_DEVICE int count(bool condition) { return __popc(__ballot_sync(kWholeWarp, condition)); }
};

// True in one lane of a converged warp, the same one every time.
TS_DEVICE bool elect() {
  u32 chosen;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(chosen));
  return chosen != 0;
}

TS_DEVICE int cluster_rank() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

template <int Registers>
TS_DEVICE void give_up_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
}

template <int Registers>
TS_DEVICE void take_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
}

}  // namespace tilesweep::ptx
