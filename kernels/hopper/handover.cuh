// Under stream-K, passes a tile's accumulators from one CTA to the next of its chain, through the workspace.
//
// Each warp has a slot and a flag of its own, so warps never wait for each other.
#pragma once

#include "kernels/hopper/tiles.cuh"

namespace tilesweep::hopper {

class Handover {
 public:
  TS_INLINE Handover(const Arguments& args, int team_warp)
      : args_(args), slot_((blockIdx.y * gridDim.x + blockIdx.x) * kTeamWarps + team_warp) {}

  TS_INLINE void send(const Accumulators& acc) const {
    float4* const target = fragments(slot_);
#pragma unroll
    for (int i = 0; i < kFragments; ++i)
      __stcg(target + 32 * i, acc[i / kColumnGroups].fragment(i % kColumnGroups));
    __syncwarp();
    if (ptx::lane() == 0) ptx::store_release(flag(slot_), kFull);
  }

  TS_INLINE void receive(Accumulators& acc) const {
    const int slot = slot_ - args_.stream_k.chains * args_.cluster_m * kTeamWarps;
    while (ptx::load_acquire(flag(slot)) != kFull) {
    }
    __syncwarp();
    if (ptx::lane() == 0) __stcg(flag(slot), u64{0});
    const float4* const source = fragments(slot);
#pragma unroll
    for (int i = 0; i < kFragments; ++i)
      acc[i / kColumnGroups].set_fragment(i % kColumnGroups, __ldcg(source + 32 * i));
  }

 private:
  static constexpr int kFragments = kRowBlocks * kColumnGroups;
  // The value of a set flag. It is two signalling NaNs, which no arithmetic produces, and every launch clears
  // the flags that it sets. So the workspace needs no initialisation, whatever used its memory before.
  static constexpr u64 kFull = 0x7fa5'3c71'ff91'e6d3;

  TS_INLINE u64* flag(int slot) const { return reinterpret_cast<u64*>(args_.workspace) + slot; }
  TS_INLINE float4* fragments(int slot) const {
    return reinterpret_cast<float4*>(args_.workspace + kFlagBytes) + slot * kFragments * 32 + ptx::lane();
  }

  const Arguments& args_;
  int slot_;
};

}  // namespace tilesweep::hopper
