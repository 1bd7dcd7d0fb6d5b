// Maps a tile number to its group, in a grouped GEMM whose row counts are known only on the device.
#pragma once

#include "kernels/scheduler/tile_order.h"

namespace tilesweep {

struct GroupTile {
  TileIndex index;  // Within the group.
  int m_begin;
  int m_end;
  int group;
};

// Reads the groups' end rows in batches, one group for each lane. `Lanes` provides the warp's width, the lane
// index, a shuffle and a ballot count.
template <typename Lanes>
class GroupWalk {
 public:
  // Returns false past the last tile. A whole warp calls this, and `index` must never decrease.
  template <typename Arguments>
  TS_INLINE bool locate(const Arguments& args, unsigned tile_height, int index, GroupTile& tile) {
    while (index >= Lanes::read(tiles_end_, kLastLane)) {
      if (next_group_ >= args.groups) return false;
      read_next_groups(args, tile_height, index);
    }
    const int lane = Lanes::count(tiles_end_ <= index);
    const int m_begin = Lanes::read(m_begin_, lane);
    const int m_end = Lanes::read(m_end_, lane);
    const int tiles_m = (m_end - m_begin + tile_height - 1) / tile_height;
    const int in_group = index - (Lanes::read(tiles_end_, lane) - tiles_m * args.tiles_n);
    tile = {tile_at(in_group, tiles_m, args.tiles_n, args.group_size_m), m_begin, m_end,
            next_group_ - Lanes::kCount + lane};
    return true;
  }

 private:
  static constexpr int kLastLane = Lanes::kCount - 1;

  // Clamped, so that bad offsets cannot lead outside the operands.
  template <typename Arguments>
  static TS_INLINE int end_of(const Arguments& args, int group, int lowest) {
    const int end = group < 0 ? 0 : args.offsets[group < args.groups ? group : args.groups - 1];
    return end < lowest ? lowest : end > args.m ? args.m : end;
  }

  // Each lane reads one word of a 32-byte sector, so the batches that follow find their offsets in L1.
  template <typename Arguments>
  TS_INLINE void skip_leading_empty_groups(const Arguments& args) {
    constexpr int kSectorWords = 8;
    next_group_ = kSectorWords * Lanes::count(end_of(args, kSectorWords * (Lanes::index() + 1) - 1, 0) == 0);
  }

  template <typename Arguments>
  TS_INLINE void read_next_groups(const Arguments& args, unsigned tile_height, int index) {
    // With this test ahead of the loop in `locate`, ptxas serialises the MMAs on 4-bit weights.
    if (next_group_ == 0) skip_leading_empty_groups(args);
    const int lane = Lanes::index();
    m_begin_ = end_of(args, next_group_ + lane - 1, 0);
    m_end_ = end_of(args, next_group_ + lane, m_begin_);
    next_group_ += Lanes::kCount;
    const int before = Lanes::read(tiles_end_, kLastLane);
    // At decode no group is taller than a tile, so two votes tell whether the batch can be passed over.
    tiles_end_ = before + Lanes::count(m_end_ > m_begin_) * args.tiles_n;
    if (Lanes::count(m_end_ - m_begin_ > static_cast<int>(tile_height)) == 0 && index >= tiles_end_) return;

    int tiles = (m_end_ - m_begin_ + tile_height - 1) / tile_height * args.tiles_n;
#pragma unroll
    for (int distance = 1; distance < Lanes::kCount; distance *= 2) {
      const int earlier = Lanes::read(tiles, (lane - distance) & kLastLane);
      if (lane >= distance) tiles += earlier;
    }
    tiles_end_ = before + tiles;
  }

  int next_group_ = 0;
  int m_begin_ = 0;
  int m_end_ = 0;
  int tiles_end_ = 0;  // The tile count of all groups up to and including this lane's.
};

}  // namespace tilesweep
