// Under stream-K, passes a tile's accumulators from one CTA to the next of its chain, through the workspace.
//
// Each warp has a slot and a flag of its own, so warps never wait for each other.
#pragma once

#include "kernels/scheduler/tiles.cuh"

namespace tilesweep::hopper {

class Handover {
 public:
  TS_DEVICE Handover(const Arguments& args, int team_warp)
      : args_(args), slot_((blockIdx.y * gridDim.x + blockIdx.x) * kTeamWarps + team_warp) {}

  TS_DEVICE void send(const Accumulator& sums) const {
    float4* const target = fragments(slot_);
#pragma unroll
    for (int i = 0; i < kFragments; ++i)
      __stcg(target + 32 * i, sums[i / kColumnGroups].fragment(i % kColumnGroups));
    __syncwarp();
    if (ptx::lane() == 0) ptx::store_release(flag(slot_), kFull);
  }

  TS_DEVICE void receive(Accumulator& sums) const {
    const int slot = slot_ - args_.stream_k.chains * args_.cluster_m * kTeamWarps;
    while (ptx::load_acquire(flag(slot)) != kFull) {
    }
    __syncwarp();
    if (ptx::lane() == 0) __stcg(flag(slot), u64{0});
    const float4* const source = fragments(slot);
#pragma unroll
    for (int i = 0; i < kFragments; ++i)
      sums[i / kColumnGroups].set_fragment(i % kColumnGroups, __ldcg(source + 32 * i));
  }

 private:
  static constexpr int kFragments = kRowBlocks * kColumnGroups;
  // Every launch clears the flags that it sets, and this is two signalling NaNs, which no arithmetic gives.
  // So a workspace needs no clearing, whatever used the memory before.
  static constexpr u64 kFull = 0x7fa5'3c71'ff91'e6d3;

  TS_DEVICE u64* flag(int slot) const { return reinterpret_cast<u64*>(args_.workspace) + slot; }
  TS_DEVICE float4* fragments(int slot) const {
    return reinterpret_cast<float4*>(args_.workspace + kFlagBytes) + slot * kFragments * 32 + ptx::lane();
  }

  const Arguments& args_;
  int slot_;
};

}  // namespace tilesweep::hopper
