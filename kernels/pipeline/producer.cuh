// The producer warp, which fills the ring with tiles of A and W.
#pragma once

#include "kernels/pipeline/ring.cuh"

namespace tilesweep::hopper {

// Loads one operand. Where CTAs share its tile, each fetches an equal run of the rows for all of them.
class OperandLoader {
 public:
  TS_DEVICE OperandLoader(const ptx::TensorMap& map, int rows, int sharers, int position, u32 ranks)
      : map_(map),
        slice_bytes_(rows * kRowBytes),
        first_row_(kMulticast ? (rows >> (__ffs(sharers) - 1)) * position : 0),
        ranks_(kMulticast && sharers > 1 ? ranks : 0) {}

  TS_DEVICE void load(u32 target, int row, int k, Mbarrier full) const {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const u32 box = target + slice * slice_bytes_ + first_row_ * kRowBytes;
      if (ranks_ != 0) {
        ptx::multicast_box(box, map_, row + first_row_, k + slice * kSliceK, full, ranks_);
      } else {
        ptx::load_box(box, map_, row, k + slice * kSliceK, full);
      }
    }
  }

 private:
  const ptx::TensorMap& map_;
  int slice_bytes_;
  int first_row_;
  u32 ranks_;
};

class Producer {
 public:
  TS_DEVICE Producer(const Arguments& args, const ptx::TensorMap& a, const ptx::TensorMap& w)
      : args_(args),
        a_(a, block_m(args), args.cluster_n, n_in_cluster(), ranks_sharing_a(args)),
        w_(w, block_n(args), args.cluster_m, m_in_cluster(args), ranks_sharing_w(args)) {}

  // The copy engine fills what lies past the end of M, N or K with zeros.
  TS_DEVICE void load_tile(const Tile& tile) {
    const KRange range = k_range(args_);
#pragma unroll 1
    for (int k_tile = range.first; k_tile < range.first + range.count; ++k_tile) {
      stage_empty(position_.stage).wait(position_.phase);
      if (ptx::elect()) {
        const Mbarrier full = stage_full(position_.stage);
        const u32 rows = row_operand(args_, position_.stage);
        const u32 columns = column_operand(args_, position_.stage);
        full.arrive_expecting(args_.shared.stage_bytes);
        w_.load(kSwap ? rows : columns, tile.group * args_.n + tile.n, k_tile * kBlockK, full);
        a_.load(kSwap ? columns : rows, tile.m, k_tile * kBlockK, full);
      }
      position_.advance(args_);
    }
  }

  // Keeps the CTA alive until its peers have released every stage, since they do so in its shared memory.
  TS_DEVICE void finish() {
    if (multicasts(args_)) {
#pragma unroll 1
      for (int i = 0; i < args_.stages; ++i, position_.advance(args_))
        stage_empty(position_.stage).wait(position_.phase);
    }
  }

 private:
  const Arguments& args_;
  OperandLoader a_;
  OperandLoader w_;
  RingPosition position_{0, 1};
};

// Starts the first tile's weights on their way to L2, which pays where the previous kernel is still running.
// Unlike a load, this is safe if that kernel writes them. `thread` counts the `threads` that take part.
TS_DEVICE void prefetch_weights(const Arguments& args, int thread, int threads) {
  constexpr int kElementBytes = kRowBytes / kSliceK;
  constexpr int kElements = 256 / kElementBytes;  // Of each row. Much more delays the first real load.
  Tile tile;
  const int k = k_range(args).first * kBlockK;
  if (kGrouped || args.tiles_m > 1 || k + kElements > args.k) return;
  if (!DenseTiles().locate(args, cluster_index(args), tile) || tile.m != 0) return;
#pragma unroll 1
  for (int row = tile.n + thread; row < min(tile.n + block_n(args), args.n); row += threads) {
    ptx::prefetch_to_l2(args.w + row * args.w_row_bytes + static_cast<long long>(k) * kElementBytes,
                        kElements * kElementBytes);
  }
}

}  // namespace tilesweep::hopper
