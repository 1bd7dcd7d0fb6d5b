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
    first_panel_ = tile.n / four_bit::kPanelRows;
    source_ = args_.w + tile.group * panels * args_.w_row_bytes;
    range_ = tile.k;
  }

  TS_INLINE void load_tile() {
    with_load_kind(sharers_ > 1, args_.evict_w_first, [&](auto kind) { load_k_tiles<decltype(kind)>(); });
  }

  TS_INLINE void finish() { wait_for_peers(args_, position_); }

 private:
  // The last K tile may have fewer records. The consumers ignore the rest of its stage.
  template <typename Kind>
  TS_INLINE void load_k_tiles() {
    const int records = (args_.k + four_bit::kRecordK - 1) / four_bit::kRecordK;
    const auto ranks = static_cast<unsigned short>(Kind::kMulticast ? ranks_sharing_w(args_) : 0);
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
      for (int panel = Kind::kMulticast ? m_in_cluster(args_) : 0; panel < panels_;
           panel += Kind::kMulticast ? sharers_ : 1) {
        ptx::bulk_load<Kind::kMulticast, Kind::kEvictFirst>(
            {row_operand(args_, position_.stage) + panel * kPanelTileBytes, full, ranks},
            source + weight_panel(args_, first_panel_ + panel) * args_.w_row_bytes, bytes);
      }
    }
  }

  const Arguments& args_;
  int panels_;  // Of a tile.
  int sharers_;
  RingPosition position_;
  // Of the current tile
  const char* source_ = nullptr;
  int first_panel_ = 0;
  KRange range_{};
};

}  // namespace tilesweep::hopper
