// Adds up split-K's partial sums inside a cluster, with no global memory and in a fixed order.
//
// Each CTA owns a run of the tile's fragments. All send it their sums for that run; it adds them and stores them.
// Sums are pushed, so a CTA is done once its own have come, and needs no closing barrier.
#pragma once

#include "kernels/epilogue/store.cuh"

namespace tilesweep::hopper {

class SplitKReduction {
 public:
  explicit TS_DEVICE SplitKReduction(const Arguments& args) : args_(args) {}

  TS_DEVICE void init_barrier() const {
    partials_arrived().init(1);
    partials_arrived().arrive_expecting(owned_fragments() * args_.splits * kFragmentBytes);
  }

  // Where the sums land on top of the stages, no CTA may send until all have finished their K loops.
  TS_DEVICE bool lies_over_stages() const { return args_.shared.output == args_.shared.stages; }

  TS_DEVICE void send(const Accumulator& sums, int warp) const {
    const int ranks_apart = ctas_per_split(args_);
    const int first_rank = ptx::cluster_rank() - split_index() * ranks_apart;
#pragma unroll
    for (int block = 0; block < kRowBlocks; ++block) {
      const int row = slab_row(warp, block);
      if (row >= tile_rows(args_)) break;
#pragma unroll
      for (int group = 0; group < kColumnGroups; ++group) {
        const int fragment = row / kSlabRows * kColumnGroups + group;
        const int owner = fragment * args_.owner_reciprocal >> kReciprocalBits;
        const int slot = slot_of(split_index(), fragment - owner * args_.fragments_per_owner);
        ptx::send(first_rank + owner * ranks_apart, ptx::shared_address(slot), sums[block].fragment(group), partials_arrived());
      }
    }
  }

  TS_DEVICE void add_and_store(const Tile& tile, const Finisher& finisher, int warp) const {
    constexpr int kMaxSplits = 8;
    const DirectStore direct(args_, tile);
    const int owned = owned_fragments();
    partials_arrived().wait(0);
#pragma unroll 1
    for (int i = warp; i < owned; i += kConsumerWarps) {
      float4 total = *ptx::shared_pointer<float4>(slot_of(0, i));
#pragma unroll
      for (int split = 1; split < kMaxSplits; ++split) {
        const float4 part = split < args_.splits ? *ptx::shared_pointer<float4>(slot_of(split, i)) : float4{};
        total = {total.x + part.x, total.y + part.y, total.z + part.z, total.w + part.w};
      }
      const u32 fragment = split_index() * args_.fragments_per_owner + i;
      const int row = fragment / kColumnGroups * kSlabRows;
      const int column = fragment % kColumnGroups * 8;
      direct.store(finisher.finish(total, row, column), row, column);
    }
  }

 private:
  TS_DEVICE int owned_fragments() const {
    const int all = (tile_rows(args_) + kSlabRows - 1) / kSlabRows * kColumnGroups;
    return max(0, min(args_.fragments_per_owner, all - split_index() * args_.fragments_per_owner));
  }

  TS_DEVICE int slot_of(int split, int owned_fragment) const {
    return args_.shared.output + (split * args_.fragments_per_owner + owned_fragment) * kFragmentBytes + 16 * ptx::lane();
  }

  const Arguments& args_;
};

}  // namespace tilesweep::hopper
