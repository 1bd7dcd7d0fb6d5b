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
        own_panels_(panels_ >> (__ffs(sharers_) - 1)),
        first_panel_(own_panels_ * m_in_cluster(args)),
        position_(args, 1) {}

  // Panels past the end of W repeat its last one, since each CTA that shares the tile must load something.
  TS_INLINE void start_tile(const Tile& tile) {
    const int panels = (args_.n + four_bit::kPanelRows - 1) / four_bit::kPanelRows / kParts;
    const int position = (tile.n / four_bit::kPanelRows + first_panel_) / kParts;
    const int first = min(position, panels - 1);
    last_ = panels - 1 - first;
    part_bytes_ = panels * args_.w_row_bytes;
    source_ = args_.w + tile.group * kParts * part_bytes_ + first * args_.w_row_bytes;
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
      const char* source = source_ + static_cast<i64>(k_tile) * kPanelTileBytes;
      u32 target = row_operand(args_, position_.stage) + first_panel_ * kPanelTileBytes;
      // Each copy waits for its addresses, so they take one addition each.
#pragma unroll 4
      for (int i = 0; i < own_panels_ / kParts; ++i) {
#pragma unroll
        for (int part = 0; part < kParts; ++part, target += kPanelTileBytes)
          ptx::bulk_load<Kind::kMulticast, Kind::kEvictFirst>({target, full, ranks},
                                                              source + part * part_bytes_, bytes);
        source += i < last_ ? args_.w_row_bytes : 0;
      }
    }
  }

  // In a gated tile, a panel of gates is followed by its ups, from W's second half.
  static constexpr int kParts = Gemm::kGated ? 2 : 1;

  const Arguments& args_;
  int panels_;  // Of a tile.
  int sharers_;
  int own_panels_;  // Those that this CTA loads.
  int first_panel_;
  RingPosition position_;
  // Of the current tile
  const char* source_ = nullptr;
  i64 part_bytes_ = 0;
  int last_ = 0;  // How many panels of a part follow the first.
  KRange range_{};
};

}  // namespace tilesweep::hopper
