// Asynchronous copies: the copy engine (TMA), cp.async, and stores into another CTA.
#pragma once

#include "kernels/ptx/barrier.cuh"

namespace tilesweep::ptx {

struct alignas(64) TensorMap {
  u64 opaque[16];
};

TS_DEVICE void prefetch_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

// A box of a matrix on its way to shared memory.
struct BoxLoad {
  u32 target;
  int row;
  int column;
  Mbarrier done;
  unsigned short ranks = 0;
};

// Under `Multicast` the box lands, and is counted, at the same addresses in every CTA whose rank is a bit of
// `ranks`. If `Streamed`, its lines in L2 are the first to make room for others. Other loads take no hint at
// all: with evict_normal, those of many SMs for one tile take up to twice as long.
template <bool Multicast = false, bool Streamed = false>
TS_DEVICE void load_box(const TensorMap& map, BoxLoad box) {
#define TS_LOAD_BOX(qualifiers, operands)                                                                   \
  asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes" qualifiers     \
               " [%0], [%1, {%2, %3}], [%4]" operands ";" ::"r"(box.target),                                \
               "l"(&map), "r"(box.column), "r"(box.row), "r"(box.done.address), "h"(box.ranks), "l"(policy) \
               : "memory")
  u64 policy = 0;
  if constexpr (Streamed) asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
  if constexpr (Multicast && Streamed) TS_LOAD_BOX(".multicast::cluster.L2::cache_hint", ", %5, %6");
  if constexpr (Multicast && !Streamed) TS_LOAD_BOX(".multicast::cluster", ", %5");
  if constexpr (!Multicast && Streamed) TS_LOAD_BOX(".L2::cache_hint", ", %6");
  if constexpr (!Multicast && !Streamed) TS_LOAD_BOX("", "");
#undef TS_LOAD_BOX
}

// Lets the copy engine see this thread's writes to shared memory.
TS_DEVICE void fence_for_copy_engine() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

TS_DEVICE void store_box(const TensorMap& map, int row, int column, u32 source) {
  asm volatile("cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%0, {%1, %2}], [%3];" ::"l"(&map),
               "r"(column), "r"(row), "r"(source)
               : "memory");
}

TS_DEVICE void commit_box_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until all but this thread's last `Pending` commits have read their source.
template <int Pending>
TS_DEVICE void wait_for_box_stores() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Pending) : "memory");
}

TS_DEVICE void copy_float_async(u32 target, const float* source) {
  asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(target), "l"(source) : "memory");
}

TS_DEVICE void wait_for_float_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// Writes into the CTA `rank`, and counts the bytes on its copy of `done`.
TS_DEVICE void send(int rank, u32 target, int value, Mbarrier done) {
  asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(
                   address_at(target, rank)),
               "r"(value), "r"(address_at(done.address, rank))
               : "memory");
}

// The same or, if `keep`, a plain store in this CTA that counts nothing.
TS_DEVICE void send_or_keep(bool keep, int rank, u32 target, float4 value, Mbarrier done) {
  asm volatile(
      "{ .reg .pred keep; setp.ne.b32 keep, %7, 0;\n"
      "@keep st.shared.v4.f32 [%6], {%1, %2, %3, %4};\n"
      "@!keep st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%1, %2, %3, %4}, "
      "[%5]; }" ::"r"(address_at(target, rank)),
      "f"(value.x), "f"(value.y), "f"(value.z), "f"(value.w), "r"(address_at(done.address, rank)),
      "r"(target), "r"(static_cast<int>(keep))
      : "memory");
}

}  // namespace tilesweep::ptx
