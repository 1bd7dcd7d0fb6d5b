// The producer warp, which fills the ring with tiles of A and W.
#pragma once

#include "kernels/pipeline/ring.cuh"

namespace tilesweep::hopper {

struct OperandMaps {
  ptx::TensorMap whole_box, last_box;
};

// Loads one operand. Where CTAs share its tile, each fetches an equal run of the rows for all of them.
class OperandLoader {
 public:
  // The CTAs that use the same tile: how many, which of them this is, and their ranks as bits.
  struct Sharers {
    int count;
    int position;
    u32 ranks;
  };

  TS_DEVICE OperandLoader(const OperandMaps& maps, const LastBox& last, int rows, Sharers sharers,
                          bool streamed)
      : maps_(maps),
        last_(last),
        tile_rows_(rows),
        box_rows_(kMulticast ? rows >> (__ffs(sharers.count) - 1) : rows),
        row_in_tile_(box_rows_ * sharers.position),
        ranks_(kMulticast && sharers.count > 1 ? sharers.ranks : 0),
        streamed_(streamed) {}

  // Returns how many rows of the tile the sharers load between them. A run that lies past the end repeats the
  // last box, since waiting for each other's loads is what keeps a cluster in step.
  TS_DEVICE int start_tile(int first_row) {
    row_ = first_row + row_in_tile_;
    map_ = &maps_.whole_box;
    if constexpr (kGrouped) return tile_rows_;
    if (row_ >= last_.first_row && last_.rows < box_rows_) map_ = &maps_.last_box;
    row_ = min(row_, last_.first_row);
    if constexpr (!kMulticast) return first_row < last_.first_row ? tile_rows_ : last_.rows;
    int rows = 0;
#pragma unroll 1
    for (int row = 0; row < tile_rows_; row += box_rows_)
      rows += first_row + row < last_.first_row ? box_rows_ : last_.rows;
    return rows;
  }

  TS_DEVICE void load(u32 target, int k, Mbarrier full) const {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const u32 box = target + (slice * tile_rows_ + row_in_tile_) * kRowBytes;
      ptx::load_box(*map_, {box, row_, k + slice * kSliceK, full, ranks_, streamed_});
    }
  }

 private:
  const OperandMaps& maps_;
  const LastBox& last_;
  int tile_rows_;
  int box_rows_;
  int row_in_tile_;
  unsigned short ranks_;
  bool streamed_;
  const ptx::TensorMap* map_ = nullptr;
  int row_ = 0;
};

class Producer {
 public:
  TS_DEVICE Producer(const Arguments& args, const OperandMaps& a, const OperandMaps& w)
      : args_(args),
        a_(a, args.a_last, block_m(args), {args.cluster_n, n_in_cluster(), ranks_sharing_a(args)}, false),
        w_(w, args.w_last, block_n(args), {args.cluster_m, m_in_cluster(args), ranks_sharing_w(args)},
           args.streams_w),
        position_(args, 1) {}

  TS_DEVICE void start_tile(const Tile& tile) {
    stage_bytes_ =
        (a_.start_tile(tile.m) + w_.start_tile(tile.group * args_.n + tile.n)) * kSlices * kRowBytes;
  }

  // The copy engine fills what lies past the end of K with zeros. Rows past M or N may hold anything, as
  // their results are never stored.
  TS_DEVICE void load_tile() {
    const KRange range = k_range(args_);
#pragma unroll 1
    for (int k_tile = range.first; k_tile < range.first + range.count; ++k_tile) {
      stage_empty(position_.stage).wait(position_.phase);
      if (ptx::elect()) {
        const Mbarrier full = stage_full(position_.stage);
        const u32 rows = row_operand(args_, position_.stage);
        const u32 columns = column_operand(args_, position_.stage);
        full.arrive_expecting(stage_bytes_);
        w_.load(kSwap ? rows : columns, k_tile * kBlockK, full);
        a_.load(kSwap ? columns : rows, k_tile * kBlockK, full);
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
  RingPosition position_;
  int stage_bytes_ = 0;
};

// Starts the first wave's weights on their way to L2, well before the copy engine asks for them. Unlike a
// load, this is safe while the previous kernel writes them. Any CTA may take any rows, so none need find its
// tile.
TS_DEVICE void prefetch_weights(const Arguments& args) {
  const Prefetch& prefetch = args.prefetch;
  const int first = (n_in_cluster() + blockIdx.x * (kMulticast ? args.cluster_n : 1)) * prefetch.rows_per_cta;
  const int end = min(first + prefetch.rows_per_cta, prefetch.rows);
  const long long slice = k_range(args).first * kSlices + (threadIdx.x & ((1 << prefetch.log_slices) - 1));
  if (slice * kSliceK >= args.k) return;
#pragma unroll 1
  for (int row = first + (threadIdx.x >> prefetch.log_slices); row < end;
       row += 32 * kConsumerWarps >> prefetch.log_slices) {
    ptx::prefetch_line(args.w + row * args.w_row_bytes + slice * kRowBytes);
  }
}

}  // namespace tilesweep::hopper
