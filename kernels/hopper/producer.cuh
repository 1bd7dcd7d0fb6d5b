// The two producer warps, which fill the stages through TMA: one with tiles of W, and one with tiles of A.
#pragma once

#include "kernels/hopper/ring.cuh"

namespace tilesweep::hopper {

struct OperandMaps {
  ptx::TensorMap whole_box, last_box;
};

// Keeps the CTA alive until its peers have released every stage, because they arrive on mbarriers in its
// shared memory.
TS_INLINE void wait_for_peers(const Arguments& args, RingPosition& position) {
  if (multicasts(args)) {
#pragma unroll 1
    for (int i = 0; i < args.stages; ++i, position.advance(args))
      stage_empty(position.stage).wait(position.phase);
  }
}

template <bool Multicast, bool EvictFirst>
struct LoadKind {
  static constexpr bool kMulticast = Multicast;
  static constexpr bool kEvictFirst = EvictFirst;
};

// With small tiles a producer's issue rate is the bottleneck, so each kind of load has its own loop, free of
// branches on the kind.
template <typename Loop>
TS_INLINE void with_load_kind(bool multicast, bool evict_first, Loop&& loop) {
  if (multicast) {
    evict_first ? loop(LoadKind<true, true>{}) : loop(LoadKind<true, false>{});
  } else {
    evict_first ? loop(LoadKind<false, true>{}) : loop(LoadKind<false, false>{});
  }
}

// Where a cluster's CTAs share an operand's tile, each loads an equal part of its rows, as one TMA box, and
// multicasts it.
class Producer {
 public:
  TS_INLINE Producer(const Arguments& args, const OperandMaps& maps, bool loads_w)
      : args_(args),
        maps_(maps),
        loads_w_(loads_w),
        last_(loads_w ? args.w_last : args.a_last),
        sharers_(!kMulticast ? 1
                 : loads_w   ? args.cluster_m
                             : args.cluster_n),
        ranks_(loads_w ? ranks_sharing_w(args) : ranks_sharing_a(args)),
        tile_rows_(loads_w ? block_n(args) : block_m(args)),
        box_rows_(tile_rows_ >> (__ffs(sharers_) - 1)),
        row_in_tile_(box_rows_ * (loads_w ? m_in_cluster(args) : n_in_cluster())),
        position_(args, 1) {}

  // A CTA whose box lies past the end of the operand loads the last box again. It must load something,
  // because waiting for each other's multicasts is what keeps a cluster's CTAs in step.
  TS_INLINE void start_tile(const Tile& tile) {
    const int first_row = loads_w_ ? tile.group * args_.n + tile.n : tile.m;
    row_ = first_row + row_in_tile_;
    map_ = &maps_.whole_box;
    int rows = tile_rows_;
    if (!Gemm::kGrouped && first_row + tile_rows_ > last_.first_row + last_.rows) {
      if (row_ >= last_.first_row && last_.rows < box_rows_) map_ = &maps_.last_box;
      row_ = min(row_, last_.first_row);
#pragma unroll 1
      for (int run = 0; run < sharers_; ++run) {
        if (first_row + run * box_rows_ >= last_.first_row) rows -= box_rows_ - last_.rows;
      }
    }
    // The map counts the runs of gates, and those of the ups before them in W.
    if (Gemm::kGated && loads_w_) row_ = (static_cast<u32>(row_) + tile.group * args_.n) / (2 * kGateRun);
    stage_bytes_ = rows * kSlices * kRowBytes;
    range_ = tile.k;
  }

  TS_INLINE void load_tile() {
    with_load_kind(sharers_ > 1, loads_w_ && args_.evict_w_first, [&](auto kind) {
      constexpr bool kInterleavesW = Gemm::kGated && !Gemm::kFourBit;
      if (kInterleavesW && loads_w_) return load_k_tiles<decltype(kind), kInterleavesW>();
      load_k_tiles<decltype(kind), false>();
    });
  }

  TS_INLINE void finish() { wait_for_peers(args_, position_); }

 private:
  // TMA zero-fills what lies past the end of K. Rows past M or N may hold anything, as their results are
  // never stored.
  template <typename Kind, bool Interleaved>
  TS_INLINE void load_k_tiles() {
    const u32 first_box =
        (loads_w_ == kSwap ? row_operand(args_, 0) : column_operand(args_, 0)) + row_in_tile_ * kRowBytes;
#pragma unroll 1
    for (int k_tile = range_.first; k_tile < range_.first + range_.count;
         ++k_tile, position_.advance(args_)) {
      const Mbarrier full = stage_full(position_.stage);
      const u32 box = first_box + position_.stage * args_.shared.stage_bytes;
      stage_empty(position_.stage).wait(position_.phase);
      if (!ptx::elect()) continue;
      full.arrive_expecting(stage_bytes_);
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) {
        const ptx::TmaTarget target{box + slice * tile_rows_ * kRowBytes, full, ranks_};
        const int column = k_tile * kBlockK + slice * kSliceK;
        if constexpr (Interleaved) {
          ptx::tma_load_interleaved<Kind::kMulticast, Kind::kEvictFirst>(target, *map_, row_, column);
        } else {
          ptx::tma_load<Kind::kMulticast, Kind::kEvictFirst>(target, *map_, row_, column);
        }
      }
    }
  }

  const Arguments& args_;
  const OperandMaps& maps_;
  bool loads_w_;
  LastBox last_;
  int sharers_;
  unsigned short ranks_;
  int tile_rows_;
  int box_rows_;
  int row_in_tile_;
  RingPosition position_;
  // Of the current tile
  const ptx::TensorMap* map_ = nullptr;
  int row_ = 0;
  int stage_bytes_ = 0;
  KRange range_{};
};

// Prefetches the first wave's weights into L2, well before TMA loads them. Unlike a load, a prefetch is safe
// while the previous kernel may still write them. The rows are dealt out evenly, so a CTA need not locate its
// tile first.
TS_INLINE void prefetch_weights(const Arguments& args) {
  const Prefetch& prefetch = args.prefetch;
  const int first = (n_in_cluster() + blockIdx.x * (kMulticast ? args.cluster_n : 1)) * prefetch.rows_per_cta;
  const int end = min(first + prefetch.rows_per_cta, prefetch.rows);
  const long long slice =
      split_range(args).first * kSlices + (threadIdx.x & ((1 << prefetch.log_slices) - 1));
  long long offset = slice * kRowBytes;
  if constexpr (Gemm::kFourBit) {
    // A row is then a panel, and a slice one line of it.
    const long long k_tile = split_range(args).first;
    offset += k_tile * (kBlockK / four_bit::kRecordK * Gemm::packed().record_bytes() - kSlices * kRowBytes);
  }
  if (Gemm::kFourBit ? offset >= args.w_row_bytes : slice * kSliceK >= args.k) return;
#pragma unroll 1
  for (int row = first + (threadIdx.x >> prefetch.log_slices); row < end;
       row += 32 * kConsumerWarps >> prefetch.log_slices) {
    constexpr int kRows = Gemm::kFourBit ? four_bit::kPanelRows : 1;
    const int source = Gemm::kGated ? weight_row(args, row * kRows) / kRows : row;
    ptx::prefetch_line(args.w + source * args.w_row_bytes + offset);
  }
}

}  // namespace tilesweep::hopper
