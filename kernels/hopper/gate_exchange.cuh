// In a swapped, gated tile, one warp holds 16 of W's gates and the next warp their ups. The two trade halves,
// so that each has 8 gates in its fragments' upper rows and their ups in the lower rows.
#pragma once

#include "kernels/hopper/config.cuh"

namespace tilesweep::hopper {

class GateExchange {
 public:
  TS_INLINE GateExchange(const Arguments& args, int warp) : args_(args), warp_(warp) {}

  // The two halves of a warp's buffer take turns, so one barrier for each is enough.
  TS_INLINE void exchange(MmaAccumulator& acc) {
    const bool holds_ups = warp_ % 2 != 0;
#pragma unroll
    for (int first = 0; first < kColumnGroups; first += kBatch, half_ ^= kExchangeBytes / 2) {
#pragma unroll
      for (int group = first; group < first + kBatch && group < kColumnGroups; ++group) {
        const float4 own = acc.fragment(group);
        slot(warp_, group) = holds_ups ? float2{own.x, own.y} : float2{own.z, own.w};
      }
      ptx::named_sync(warp_pair_barrier(warp_), 64);
#pragma unroll
      for (int group = first; group < first + kBatch && group < kColumnGroups; ++group) {
        const float4 own = acc.fragment(group);
        const float2 other = slot(warp_ ^ 1, group);
        acc.set_fragment(group, holds_ups ? float4{other.x, other.y, own.z, own.w}
                                          : float4{own.x, own.y, other.x, other.y});
      }
    }
  }

 private:
  static constexpr int kBatch = kExchangeBytes / kFragmentBytes;

  TS_INLINE float2& slot(int warp, int group) const {
    return ptx::shared_pointer<float2>(args_.shared.exchange + warp * kExchangeBytes +
                                       half_)[group % kBatch * 32 + ptx::lane()];
  }

  const Arguments& args_;
  int warp_;
  int half_ = 0;
};

}  // namespace tilesweep::hopper
