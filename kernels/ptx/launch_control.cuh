// Cluster launch control, on sm_100 and later: a running cluster cancels one that has not started.
#pragma once

#include "kernels/ptx/barrier.cuh"

namespace tilesweep::ptx {

constexpr int kCancelResponseBytes = 16;

// With `Multicast`, the response and its mbarrier signal go to the same offsets in every CTA of the cluster.
template <bool Multicast>
TS_INLINE void try_cancel(u32 response, Mbarrier done) {
  if constexpr (Multicast) {
    asm volatile(
        "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes"
        ".multicast::cluster::all.b128 [%0], [%1];" ::"r"(response),
        "r"(done.address)
        : "memory");
  } else {
    asm volatile(
        "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%0], [%1];" ::
            "r"(response),
        "r"(done.address)
        : "memory");
  }
}

// The blockIdx.x of the cancelled cluster's first CTA, or `otherwise` if none was left.
TS_INLINE int cancelled_cta(u32 response, int otherwise) {
  asm volatile(
      "{ .reg .b128 response; .reg .pred cancelled;\n"
      "ld.shared.b128 response, [%1];\n"
      "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 cancelled, response;\n"
      "@cancelled clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %0, response; }"
      : "+r"(otherwise)
      : "r"(response)
      : "memory");
  return otherwise;
}

}  // namespace tilesweep::ptx
