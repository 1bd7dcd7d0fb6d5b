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

// One TMA load of a box into shared memory.
struct TmaLoad {
  u32 target;
  int row;
  int column;
  Mbarrier done;
  unsigned short ranks = 0;
};

// With `Multicast`, the box and its mbarrier signal go to the same offsets in every CTA whose rank is a bit
// of `ranks`. `EvictFirst` adds that cache hint for L2. Other loads take no hint at all, because with
// evict_normal a tile that many SMs read takes up to twice as long.
template <bool Multicast = false, bool EvictFirst = false>
TS_INLINE void tma_load(const TensorMap& map, TmaLoad box) {
#define TS_TMA_LOAD(qualifiers, operands)                                                                   \
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes" qualifiers     \
               " [%0], [%1, {%2, %3}], [%4]" operands ";" ::"r"(box.target),                                \
               "l"(&map), "r"(box.column), "r"(box.row), "r"(box.done.address), "h"(box.ranks), "l"(policy) \
               : "memory")
  u64 policy = 0;
  if constexpr (EvictFirst) asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  if constexpr (Multicast && EvictFirst) TS_TMA_LOAD(".multicast::cluster.L2::cache_hint", ", %5, %6");
  if constexpr (Multicast && !EvictFirst) TS_TMA_LOAD(".multicast::cluster", ", %5");
  if constexpr (!Multicast && EvictFirst) TS_TMA_LOAD(".L2::cache_hint", ", %6");
  if constexpr (!Multicast && !EvictFirst) TS_TMA_LOAD("", "");
#undef TS_TMA_LOAD
}

// The same for contiguous bytes, which need no tensor map. The addresses and the size are multiples of 16.
template <bool Multicast, bool EvictFirst>
TS_INLINE void bulk_load(u32 target, const void* source, int bytes, Mbarrier done, unsigned short ranks) {
#define TS_BULK_LOAD(qualifiers, operands)                                                    \
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes" qualifiers \
               " [%0], [%1], %2, [%3]" operands ";" ::"r"(target),                            \
               "l"(source), "r"(bytes), "r"(done.address), "h"(ranks), "l"(policy)            \
               : "memory")
  u64 policy = 0;
  if constexpr (EvictFirst) asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  if constexpr (Multicast && EvictFirst) TS_BULK_LOAD(".multicast::cluster.L2::cache_hint", ", %4, %5");
  if constexpr (Multicast && !EvictFirst) TS_BULK_LOAD(".multicast::cluster", ", %4");
  if constexpr (!Multicast && EvictFirst) TS_BULK_LOAD(".L2::cache_hint", ", %5");
  if constexpr (!Multicast && !EvictFirst) TS_BULK_LOAD("", "");
#undef TS_BULK_LOAD
}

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
