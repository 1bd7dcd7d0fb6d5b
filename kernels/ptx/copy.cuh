// Asynchronous copies: TMA, cp.async, and st.async to another CTA of the cluster.
#pragma once

#include "kernels/ptx/barrier.cuh"

namespace tilesweep::ptx {

struct alignas(64) TensorMap {
  u64 opaque[16];
};

TS_INLINE void prefetch_tensor_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// Where a load through TMA goes. With multicast, the bytes and the mbarrier's signal go to the same offsets
// in every CTA whose rank is a bit of `ranks`.
struct TmaTarget {
  u32 address;
  Mbarrier done;
  unsigned short ranks = 0;
};

// `EvictFirst` adds that cache hint for L2. Other loads take no hint at all, because with evict_normal a tile
// that many SMs read takes up to twice as long. The source's operands are numbered from %4.
#define TS_TMA_LOAD_AS(kind, source, qualifiers, operands, ...)                                       \
  asm volatile("cp.async.bulk" kind ".shared::cluster.global.mbarrier::complete_tx::bytes" qualifiers \
               " [%0], " source ", [%1]" operands ";" ::"r"(to.address),                              \
               "r"(to.done.address), "h"(to.ranks), "l"(policy), __VA_ARGS__                          \
               : "memory")
#define TS_TMA_LOAD(kind, source, ...)                                                                  \
  u64 policy = 0;                                                                                       \
  if constexpr (EvictFirst) asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy)); \
  if constexpr (Multicast && EvictFirst)                                                                \
    TS_TMA_LOAD_AS(kind, source, ".multicast::cluster.L2::cache_hint", ", %2, %3", __VA_ARGS__);        \
  if constexpr (Multicast && !EvictFirst)                                                               \
    TS_TMA_LOAD_AS(kind, source, ".multicast::cluster", ", %2", __VA_ARGS__);                           \
  if constexpr (!Multicast && EvictFirst)                                                               \
    TS_TMA_LOAD_AS(kind, source, ".L2::cache_hint", ", %3", __VA_ARGS__);                               \
  if constexpr (!Multicast && !EvictFirst) TS_TMA_LOAD_AS(kind, source, "", "", __VA_ARGS__)

// Loads a box of a matrix.
template <bool Multicast = false, bool EvictFirst = false>
TS_INLINE void tma_load(TmaTarget to, const TensorMap& map, int row, int column) {
  TS_TMA_LOAD(".tensor.2d", "[%4, {%5, %6}]", "l"(&map), "r"(column), "r"(row));
}

// Loads runs of rows from two parts of a matrix in turn: see TmaMatrix::interleave.
template <bool Multicast, bool EvictFirst>
TS_INLINE void tma_load_interleaved(TmaTarget to, const TensorMap& map, int run, int column) {
  TS_TMA_LOAD(".tensor.4d", "[%4, {%5, 0, 0, %6}]", "l"(&map), "r"(column), "r"(run));
}

// Loads contiguous bytes, which need no tensor map. The addresses and the size are multiples of 16.
template <bool Multicast, bool EvictFirst>
TS_INLINE void bulk_load(TmaTarget to, const void* source, int bytes) {
  TS_TMA_LOAD("", "[%4], %5", "l"(source), "r"(bytes));
}
#undef TS_TMA_LOAD
#undef TS_TMA_LOAD_AS

// Orders this thread's accesses to shared memory before later ones by the async proxy, such as TMA's.
TS_INLINE void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

TS_INLINE void tma_store(const TensorMap& map, int row, int column, u32 source) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map),
               "r"(column), "r"(row), "r"(source)
               : "memory");
}

TS_INLINE void tma_store_commit() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until all but this thread's last `Pending` commits have read their source.
template <int Pending>
TS_INLINE void tma_store_wait() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

TS_INLINE void cp_async_4(u32 target, const float* source) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(target), "l"(source) : "memory");
}

// Copies `bytes` and fills the rest of 16 with zeros.
TS_INLINE void cp_async_up_to_16(u32 target, const char* source, int bytes) {
  asm volatile("cp.async.cg.shared.global.L2::256B [%0], [%1], 16, %2;" ::"r"(target), "l"(source), "r"(bytes)
               : "memory");
}

TS_INLINE void cp_async_wait_all() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Writes to the shared memory of the cluster's CTA `rank`, and completes those bytes on that CTA's `done`.
TS_INLINE void st_async(int rank, u32 target, int value, Mbarrier done) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(
                   address_in_cta(target, rank)),
               "r"(value), "r"(address_in_cta(done.address, rank))
               : "memory");
}

// Like st_async or, if `is_local`, a plain store in this CTA that does not signal `done`.
TS_INLINE void st_async_or_local(bool is_local, int rank, u32 target, float4 value, Mbarrier done) {
  asm volatile(
      "{ .reg .pred is_local; setp.ne.b32 is_local, %7, 0;\n"
      "@is_local st.shared.v4.f32 [%6], {%1, %2, %3, %4};\n"
      "@!is_local st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, "
      "[%5]; }" ::"r"(address_in_cta(target, rank)),
      "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w), "r"(address_in_cta(done.address, rank)),
      "r"(target), "r"(static_cast<int>(is_local))
      : "memory");
}

}  // namespace tilesweep::ptx
