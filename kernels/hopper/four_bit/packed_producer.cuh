// The producer warp for 4-bit weights. A K tile of a panel is contiguous, scales included, so it is one bulk
// copy that needs no tensor map.
#pragma once

#include "kernels/hopper/producer.cuh"

namespace tilesweep::hopper {

constexpr int kRecordBytes = Gemm::packed().record_bytes();
constexpr int kRecords = kBlockK / four_bit::kRecordK;  // In a K tile.
constexpr int kPanelTileBytes = kRecords * kRecordBytes;

class PackedProducer {
 public:
  TS_INLINE PackedProducer(const Arguments& args, const OperandMaps& /*maps*/, bool /*loads_w*/)
      : args_(args),
        panels_(args.block_n / four_bit::kPanelRows),
        sharers_(kMulticast ? args.cluster_m : 1),
        position_(args, 1) {}

  // Panels past the end of W repeat its last one, since each CTA that shares the tile must load something.
  TS_INLINE void start_tile(const Tile& tile) {
    const int panels = (args_.n + four_bit::kPanelRows - 1) / four_bit::kPanelRows;
    const int first = min(tile.n / four_bit::kPanelRows, panels - 1);
    last_panel_ = panels - 1 - first;
    source_ = args_.w + (tile.group * panels + first) * args_.w_row_bytes;
    range_ = tile.k;
  }

  TS_INLINE void load_tile() {
    if (sharers_ > 1) {
      args_.evict_w_first ? load_k_tiles<true, true>() : load_k_tiles<true, false>();
    } else {
      args_.evict_w_first ? load_k_tiles<false, true>() : load_k_tiles<false, false>();
    }
  }

  TS_INLINE void finish() { wait_for_peers(args_, position_); }

 private:
  // The last K tile may have fewer records. The consumers ignore the rest of its stage.
  template <bool Multicast, bool EvictFirst>
  TS_INLINE void load_k_tiles() {
    const int records = (args_.k + four_bit::kRecordK - 1) / four_bit::kRecordK;
    const auto ranks = static_cast<unsigned short>(Multicast ? ranks_sharing_w(args_) : 0);
#pragma unroll 1
    for (int k_tile = range_.first; k_tile < range_.first + range_.count;
         ++k_tile, position_.advance(args_)) {
      const Mbarrier full = stage_full(position_.stage);
      const int bytes = min(kRecords, records - k_tile * kRecords) * kRecordBytes;
      stage_empty(position_.stage).wait(position_.phase);
      if (!ptx::elect()) continue;
      full.arrive_expecting(panels_ * bytes);
      const char* const source = source_ + static_cast<i64>(k_tile) * kPanelTileBytes;
#pragma unroll 2
      for (int panel = Multicast ? m_in_cluster(args_) : 0; panel < panels_;
           panel += Multicast ? sharers_ : 1) {
        ptx::bulk_load<Multicast, EvictFirst>(row_operand(args_, position_.stage) + panel * kPanelTileBytes,
                                              source + min(panel, last_panel_) * args_.w_row_bytes, bytes,
                                              full, ranks);
      }
    }
  }

  const Arguments& args_;
  int panels_;  // Of a tile.
  int sharers_;
  RingPosition position_;
  // Of the current tile
  const char* source_ = nullptr;
  int last_panel_ = 0;  // That W has.
  KRange range_{};
};

}  // namespace tilesweep::hopper
