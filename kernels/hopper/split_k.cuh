// Reduces split-K's partial accumulators through distributed shared memory, in a fixed order and with no
// workspace.
//
// Each CTA of the cluster owns a range of the tile's fragments. All CTAs write their partial accumulators for
// that range into the owner's shared memory, and the owner adds and stores them. Nobody reads remote memory,
// so a CTA may exit without a closing cluster barrier.
#pragma once

#include "kernels/hopper/store.cuh"

namespace tilesweep::hopper {

class SplitKReduction {
 public:
  explicit TS_INLINE SplitKReduction(const Arguments& args) : args_(args) {}

  // One thread calls this.
  TS_INLINE void expect_partials() const {
    partials_arrived().arrive_expecting(owned_fragments() * (args_.splits - 1) * kFragmentBytes);
  }

  // If the reduction buffer aliases the stages, no CTA may send until all have finished their K loops.
  TS_INLINE bool aliases_stages() const { return args_.shared.output == args_.shared.stages; }

  TS_INLINE void send(const Accumulators& acc, int warp) const {
    static_assert(kRowBlocks <= 2);
    send_rows(acc[0], warp_first_row(warp, 0));
    if constexpr (kRowBlocks == 2) send_rows(acc[kRowBlocks - 1], warp_first_row(warp, 1));
    ptx::named_sync(kConsumersBarrier, 32 * kConsumerWarps);
  }

  TS_INLINE void add_and_store(const Tile& tile, const TileEpilogue& epilogue, int warp) const {
    const DirectStore direct(args_, tile);
    const int owned = owned_fragments();
    partials_arrived().wait(0);
#pragma unroll 1
    for (int first = warp * kBatch; first < owned; first += kConsumerWarps * kBatch) {
      float4 totals[kBatch];
      add(totals, first, owned);
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const u32 fragment = split_index() * args_.fragments_per_owner + min(first + i, owned - 1);
        const int row = fragment / kColumnGroups * kWarpRows;
        const int column = fragment % kColumnGroups * 8;
        direct.store(epilogue.apply(totals[i], row, column), row, column);
      }
    }
  }

 private:
  // To hide shared memory's latency, a warp reads several fragments at once in a large tile, and all splits
  // of one fragment at once in a small one. A batch that runs past the end repeats the last fragment.
  static constexpr int kBatch = kColumns * kMaxRows >= 96 * 128 ? 4 : 1;

  TS_INLINE void send_rows(const MmaAccumulator& acc, int row) const {
    if (row >= tile_rows(args_)) return;
    const int ranks_apart = ctas_per_split(args_);
    const int first_rank = ptx::cluster_rank() - split_index() * ranks_apart;
#pragma unroll
    for (int group = 0; group < kColumnGroups; ++group) {
      const int fragment = row / kWarpRows * kColumnGroups + group;
      const int owner = fragment * args_.owner_reciprocal >> kReciprocalBits;
      const int slot = slot_of(split_index(), fragment - owner * args_.fragments_per_owner);
      // st.async is slower than st.shared even when its target is this CTA, so the owner stores locally.
      ptx::st_async_or_local(owner == split_index(), first_rank + owner * ranks_apart,
                             ptx::shared_address(slot), acc.fragment(group), partials_arrived());
    }
  }

  TS_INLINE void add(float4 (&totals)[kBatch], int first, int owned) const {
    constexpr int kMaxSplits = 8;
#pragma unroll
    for (int split = 0; split < kMaxSplits; ++split) {
      if (kBatch > 1 && split >= 2 && split >= args_.splits) break;
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const float4* slot = ptx::shared_pointer<float4>(slot_of(split, min(first + i, owned - 1)));
        const float4 part = split < 2 || split < args_.splits ? *slot : float4{};
        float4& total = totals[i];
        total = split == 0 ? part
                           : float4{total.x + part.x, total.y + part.y, total.z + part.z, total.w + part.w};
      }
    }
  }

  TS_INLINE int owned_fragments() const {
    const int all = (tile_rows(args_) + kWarpRows - 1) / kWarpRows * kColumnGroups;
    return max(0, min(args_.fragments_per_owner, all - split_index() * args_.fragments_per_owner));
  }

  TS_INLINE int slot_of(int split, int owned_fragment) const {
    return args_.shared.output + (split * args_.fragments_per_owner + owned_fragment) * kFragmentBytes +
           16 * ptx::lane();
  }

  const Arguments& args_;
};

}  // namespace tilesweep::hopper
