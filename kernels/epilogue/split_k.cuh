// Adds up split-K's partial sums inside a cluster, with no global memory and in a fixed order.
//
// Each CTA owns a run of the tile's fragments. All send it their sums for that run; it adds them and stores
// them. Sums are pushed, so a CTA is done once its own have come, and needs no closing barrier.
#pragma once

#include "kernels/epilogue/store.cuh"

namespace tilesweep::hopper {

class SplitKReduction {
 public:
  explicit TS_DEVICE SplitKReduction(const Arguments& args) : args_(args) {}

  // One thread calls this.
  TS_DEVICE void expect_partials() const {
    partials_arrived().arrive_expecting(owned_fragments() * (args_.splits - 1) * kFragmentBytes);
  }

  // Where the sums land on top of the stages, no CTA may send until all have finished their K loops.
  TS_DEVICE bool lies_over_stages() const { return args_.shared.output == args_.shared.stages; }

  TS_DEVICE void send(const Accumulator& sums, int warp) const {
    static_assert(kRowBlocks <= 2);
    send_slab(sums[0], slab_row(warp, 0));
    if constexpr (kRowBlocks == 2) send_slab(sums[kRowBlocks - 1], slab_row(warp, 1));
    ptx::named_sync(1, 32 * kConsumerWarps);
  }

  TS_DEVICE void add_and_store(const Tile& tile, const Finisher& finisher, int warp) const {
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
        const int row = fragment / kColumnGroups * kSlabRows;
        const int column = fragment % kColumnGroups * 8;
        direct.store(finisher.finish(totals[i], row, column), row, column);
      }
    }
  }

 private:
  // A warp hides shared memory's latency by reading several fragments at once, or else all the splits of one.
  // A batch that runs past the end repeats the last fragment.
  static constexpr int kBatch = kColumns * kMaxRows >= 96 * 128 ? 4 : 1;

  TS_DEVICE void send_slab(const ptx::Sums& sums, int row) const {
    if (row >= tile_rows(args_)) return;
    const int ranks_apart = ctas_per_split(args_);
    const int first_rank = ptx::cluster_rank() - split_index() * ranks_apart;
#pragma unroll
    for (int group = 0; group < kColumnGroups; ++group) {
      const int fragment = row / kSlabRows * kColumnGroups + group;
      const int owner = fragment * args_.owner_reciprocal >> kReciprocalBits;
      const int slot = slot_of(split_index(), fragment - owner * args_.fragments_per_owner);
      // The way between SMs is slow, even to oneself.
      ptx::send_or_keep(owner == split_index(), first_rank + owner * ranks_apart, ptx::shared_address(slot),
                        sums.fragment(group), partials_arrived());
    }
  }

  TS_DEVICE void add(float4 (&totals)[kBatch], int first, int owned) const {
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

  TS_DEVICE int owned_fragments() const {
    const int all = (tile_rows(args_) + kSlabRows - 1) / kSlabRows * kColumnGroups;
    return max(0, min(args_.fragments_per_owner, all - split_index() * args_.fragments_per_owner));
  }

  TS_DEVICE int slot_of(int split, int owned_fragment) const {
    return args_.shared.output + (split * args_.fragments_per_owner + owned_fragment) * kFragmentBytes +
           16 * ptx::lane();
  }

  const Arguments& args_;
};

}  // namespace tilesweep::hopper
