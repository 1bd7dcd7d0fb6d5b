// Cluster launch control, on sm_100 and later: a running cluster cancels one that has not started.
#pragma once

#include "kernels/ptx/barrier.cuh"

namespace tilesweep::ptx {

constexpr int kCancelAnswerBytes = 16;

// With `Multicast`, the answer lands, and is counted, at the same addresses in every CTA of the cluster.
template <bool Multicast>
TS_DEVICE void try_cancel(u32 answer, Mbarrier done) {
  if constexpr (Multicast) {
    asm volatile(
        "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes"
        ".multicast::cluster::all.b128 [%0], [%1];" ::"r"(answer),
        "r"(done.address)
        : "memory");
  } else {
    asm volatile(
        "clusterlaunchcontrol.try_cancel.async.shared::cta.mbarrier::complete_tx::bytes.b128 [%0], [%1];" ::
            "r"(answer),
        "r"(done.address)
        : "memory");
  }
}

// The blockIdx.x of the cancelled cluster's first CTA, or `otherwise` if none was left.
TS_DEVICE int cancelled_cta(u32 answer, int otherwise) {
  asm volatile(
      "{ .reg .b128 answer; .reg .pred cancelled;\n"
      "ld.shared.b128 answer, [%1];\n"
      "clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 cancelled, answer;\n"
      "@cancelled clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %0, answer; }"
      : "+r"(otherwise)
      : "r"(answer)
      : "memory");
  return otherwise;
}

}  // namespace tilesweep::ptx
