// Two ways to write a tile of D: straight from registers, or through shared memory and TMA.
#pragma once

#include "kernels/hopper/epilogue.cuh"
#include "kernels/ptx/matrix.cuh"

namespace tilesweep::hopper {

// A gated tile gives half as many columns of D as it has rows of W.
TS_INLINE constexpr int in_outputs(int n) { return static_cast<u32>(n) / Gemm::Epilogue::kColumnsPerOutput; }
constexpr int kOutputColumns = kSwap ? kColumns : in_outputs(kColumns);  // Of a warp's accumulators.

// Stores from registers. It handles any stride and alignment, and partial tiles.
class DirectStore {
 public:
  TS_INLINE DirectStore(const Arguments& args, const Tile& tile) : ldd_(args.ldd) {
    const int m = ptx::lane() / 4;
    const int n = ptx::lane() % 4 * 2;
    origin_ = args.d + (tile.m + m) * args.ldd + (in_outputs(tile.n) + n);
    rows_left_ = min(block_m(args), tile.m_end - tile.m) - m;
    columns_left_ = min(block_n(args), args.n - tile.n) / Gemm::Epilogue::kColumnsPerOutput - n;
  }

  // A whole warp stores the fragment at a tile's `row` and `column`.
  TS_INLINE void store(uint2 pairs, int row, int column) const {
    if constexpr (kSwap) {
      store_pair(ptx::movmatrix_trans(pairs.x), column, in_outputs(row));
      if constexpr (!Gemm::kGated) store_pair(ptx::movmatrix_trans(pairs.y), column, row + 8);
    } else {
      store_pair(pairs.x, row, column);
      store_pair(pairs.y, row + 8, column);
    }
  }

 private:
  TS_INLINE void store_pair(u32 pair, int m, int n) const {
    unsigned short* target = origin_ + m * ldd_ + n;
    const bool inside = m < rows_left_ && n < columns_left_;
    if constexpr (kStorePairs) {
      if (inside) *reinterpret_cast<u32*>(target) = pair;
    } else {
      if (inside) target[0] = pair;
      if (inside && n + 1 < columns_left_) target[1] = pair >> 16;
    }
  }

  unsigned short* origin_;
  long long ldd_;
  int rows_left_;
  int columns_left_;
};

// Stores through shared memory and TMA. Each warp has its own staging buffers, so warps never wait for each
// other, and the stores complete during the next tile. A buffer holds a few TMA boxes, which share one proxy
// fence.
class StagedStore {
 public:
  TS_INLINE StagedStore(const Arguments& args, const ptx::TensorMap& d, int warp)
      : map_(d), buffers_(ptx::shared_address(args.shared.output + warp * kStoreBuffers * kBufferBytes)) {}

  // After a CTA's last tile the stages are free. Staging the whole tile there avoids waiting for a buffer to
  // be reused. All consumer warps call this.
  TS_INLINE void move_to_stages_if_last(const Arguments& args, const Tile& tile, int warp) {
    constexpr int kWarpBuffers = kRowBlocks * ((kOutputColumns + kBufferColumns - 1) / kBufferColumns);
    if (kPingPong || kWarpBuffers <= kStoreBuffers || !tile.last) return;
    if (kConsumerWarps * kWarpBuffers * kBufferBytes > args.stages * args.shared.stage_bytes) return;
    ptx::named_sync(kConsumersBarrier, 32 * kConsumerWarps);
    buffers_ = ptx::shared_address(args.shared.stages + warp * kWarpBuffers * kBufferBytes);
    next_buffer_ = 0;
    reuses_buffers_ = false;
  }

  // Stores the warp's 16 rows from tile row `row`. `outputs(group)` gives their fragments.
  template <typename Outputs>
  TS_INLINE void store_rows(const Tile& tile, int row, Outputs&& outputs) {
#pragma unroll
    for (int first = 0; first < kOutputColumns; first += kBufferColumns) {
      const u32 buffer = buffers_ + next_buffer_ * kBufferBytes;
      if (++next_buffer_ == kStoreBuffers && reuses_buffers_) next_buffer_ = 0;
      uint2 pairs[kBufferColumns / 8];
#pragma unroll
      for (int i = 0; i < kBufferColumns / 8; ++i) {
        if (first + 8 * i < kOutputColumns) pairs[i] = outputs(first / 8 + i);
      }
      if (reuses_buffers_) ptx::tma_store_wait<kStoreBuffers - 1>();
      __syncwarp();
#pragma unroll
      for (int i = 0; i < kBufferColumns / 8; ++i) {
        const u32 target = buffer + i / kGroups * kBoxBytes + lane_offset(i % kGroups);
        if (first + 8 * i < kOutputColumns) ptx::stmatrix_x2<kSwap>(target, pairs[i]);
      }
      ptx::fence_proxy_async();
      __syncwarp();
      if (ptx::elect()) send_buffer(buffer, tile, row, first);
    }
  }

  // Shared memory must outlive the stores that read it.
  static TS_INLINE void finish() { ptx::tma_store_wait<0>(); }

 private:
  static constexpr int kBoxColumns = kStoreColumns > 0 ? kStoreColumns : kWarpRows;
  static constexpr int kGroups = kBoxColumns / 8;
  static constexpr int kBoxBytes = kWarpRows * kBoxColumns * 2;
  static constexpr int kBoxRowBytes = 2 * (kSwap ? kWarpRows : kBoxColumns);
  static constexpr int kBufferColumns = buffer_columns(kBoxColumns);
  static constexpr int kBufferBytes = kWarpRows * kBufferColumns * 2;

  TS_INLINE void send_buffer(u32 buffer, const Tile& tile, int row, int first) const {
#pragma unroll
    for (int box = 0; box < kBufferColumns / kBoxColumns; ++box) {
      const int column = first + box * kBoxColumns;
      if (column >= kOutputColumns) continue;
      ptx::tma_store(map_, tile.m + (kSwap ? column : row), in_outputs(tile.n) + (kSwap ? row : column),
                     buffer + box * kBoxBytes);
    }
    ptx::tma_store_commit();
  }

  // This lane's stmatrix row address for fragment `group`, as an offset in the swizzled box.
  static TS_INLINE u32 lane_offset(int group) {
    const u32 lane = ptx::lane() % 16;
    const u32 offset =
        kSwap ? (8 * group + lane % 8) * kBoxRowBytes + lane / 8 * 16 : lane * kBoxRowBytes + 16 * group;
    return offset ^ (offset >> 3 & (kBoxRowBytes - 16));
  }

  const ptx::TensorMap& map_;
  u32 buffers_;
  int next_buffer_ = 0;
  bool reuses_buffers_ = true;
};

// One consumer warp's stores: through TMA where the config and the tile allow it, and otherwise direct.
class TileStore {
 public:
  TS_INLINE TileStore(const Arguments& args, const ptx::TensorMap& d, int warp)
      : args_(args), staged_(args, d, warp), team_warp_(warp % kTeamWarps) {}

  // For a warp that has nothing of the tile to store.
  TS_INLINE void skip(const Tile& tile) {
    if constexpr (kStoreColumns > 0) staged_.move_to_stages_if_last(args_, tile, team_warp_);
  }

  TS_INLINE void store(const Tile& tile, const Accumulators& acc, const TileEpilogue& epilogue) {
    if constexpr (kStoreColumns > 0) staged_.move_to_stages_if_last(args_, tile, team_warp_);
#pragma unroll
    for (int block = 0; block < kRowBlocks; ++block) {
      const int row = warp_first_row(team_warp_, block);
      if (row >= tile_rows(args_)) break;
      const auto outputs = [&](int group) { return epilogue.outputs(acc[block], row, group); };
      if constexpr (kStoreColumns > 0) {
        // TMA clips a box at the edge of D, but not at the end of a group.
        if (!Gemm::kGrouped || tile.m + (kSwap ? kColumns : row + kWarpRows) <= tile.m_end) {
          staged_.store_rows(tile, row, outputs);
          continue;
        }
      }
      const DirectStore direct(args_, tile);
#pragma unroll
      for (int group = 0; group < kOutputColumns / 8; ++group) direct.store(outputs(group), row, 8 * group);
    }
  }

  static TS_INLINE void finish() {
    if constexpr (kStoreColumns > 0) StagedStore::finish();
  }

 private:
  const Arguments& args_;
  StagedStore staged_;
  int team_warp_;
};

}  // namespace tilesweep::hopper
