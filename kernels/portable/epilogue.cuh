// From the warps' sums to D.
//
// The sums pass through shared memory, a band of rows at a time. That turns any matrix instruction's layout
// into coalesced stores, and is where the parts of a split K are added, always in the same order.
#pragma once

#include "kernels/portable/tiles.cuh"

namespace tilesweep::portable {

class Epilogue {
 public:
  // Made before the K loop, which then hides the latency of these loads.
  TS_INLINE Epilogue(const Arguments& args, const Tile& tile) : args_(args), tile_(tile) {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      const int n = least(tile.n + column(i), args.n - 1);
      if constexpr (kBias) bias_[i] = static_cast<const Output*>(args.bias)[n];
      if constexpr (kRowScaled) w_scales_[i] = args.w_scale[n * args.w_scale_step];
    }
  }

  // Every thread of the cluster calls this. Afterwards shared memory is free.
  TS_INLINE void store(const WarpSums& sums) const {
    const int rows = least(tile_.rows, kBlockM);
#pragma unroll 1
    for (int band = 0; band < kBands && band * kBandRows < rows; ++band) {
      stage(sums, band);
      sync_splits();
      store_band(band * kBandRows, least(rows - band * kBandRows, kBandRows));
      sync_splits();
    }
  }

 private:
  static constexpr int kQuad = 4;  // A thread's columns.
  static constexpr int kRowThreads = kBlockN / kQuad;
  static constexpr int kRowsAtOnce = kThreads / kRowThreads;
  static constexpr int kRowsUnrolled = kClustered || kWarpsK > 1 ? 1 : 4;
  static constexpr int kBandRows = kLayout.staged_rows;
  static constexpr int kBands = (kBlockM + kBandRows - 1) / kBandRows;

  template <typename T>
  struct alignas(kQuad * sizeof(T)) Quad {
    T at[kQuad];
  };

  // Outputs that are stored one by one go to neighbouring threads.
  static TS_INLINE int column(int i) {
    const int thread = thread_index() % kRowThreads;
    return kStoreQuads ? thread * kQuad + i : i * kRowThreads + thread;
  }

  static TS_INLINE int staged(int warp_k, int row) {
    return (warp_k * kBandRows + row) * kLayout.staged_pitch;
  }

  static TS_INLINE void stage(const WarpSums& sums, int band) {
    const WarpPosition warp;
    const Place first = first_place(Lanes::index());
    const int own = opaque(4 * (staged(warp.k, warp.m + first.m) + warp.n + first.n));
#pragma unroll
    for (int m = 0; m < kBlocksM; ++m) {
      if (m / kLayout.staged_blocks != band) continue;
#pragma unroll
      for (int n = 0; n < kBlocksN; ++n) {
#pragma unroll
        for (int i = 0; i < kBlockSums; ++i) {
          const int row = m % kLayout.staged_blocks * kBlocksApartM + sum_offset(i).m;
          if (first.m + sum_offset(i).m >= kBlockM) continue;
          shared_at<float>(own + 4 * (staged(0, row) + n * kBlocksApartN + sum_offset(i).n)) = sums[m][n][i];
        }
      }
    }
  }

  // The CTAs of a cluster take rows in turn.
  TS_INLINE void store_band(int first, int rows) const {
    const int splits = kClustered ? args_.splits : 1;
    const int own = thread_index() / kRowThreads;
    if (own >= kRowsAtOnce) return;
#pragma unroll kRowsUnrolled
    for (int row = own * splits + split_index(); row < rows; row += kRowsAtOnce * splits) {
      const int m = tile_.m + first + row;
      const float a_scale = kRowScaled ? args_.a_scale[m * args_.a_scale_step] : 1.0f;
      write(m, finish(total(row, splits), a_scale));
    }
  }

  static TS_INLINE Quad<float> read(const float* row) {
    if constexpr (kStoreQuads) return *reinterpret_cast<const Quad<float>*>(row + column(0));
    return {{row[column(0)], row[column(1)], row[column(2)], row[column(3)]}};
  }

  // Splits that do not exist add zeros, so that no branch stands between the loads.
  static TS_INLINE Quad<float> total(int row, int splits) {
    Quad<float> sum{};
#pragma unroll 1
    for (int warp_k = 0; warp_k < kWarpsK; warp_k += kClustered ? 1 : kWarpsK) {
#pragma unroll
      for (int part = 0; part < (kClustered ? kMaxSplits : kWarpsK); ++part) {
        const float* own = &shared_at<float>(4 * staged(kClustered ? warp_k : part, row));
        const Quad<float> term = !kClustered || part < splits ? read(in_split(own, part)) : Quad<float>{};
#pragma unroll
        for (int i = 0; i < kQuad; ++i) sum.at[i] += term.at[i];
      }
    }
    return sum;
  }

  TS_INLINE Quad<Output> finish(Quad<float> sums, float a_scale) const {
    Quad<Output> outputs;
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      if constexpr (kRowScaled) sums.at[i] = sums.at[i] * a_scale * w_scales_[i];
      if constexpr (kBias) sums.at[i] += to_float(bias_[i]);
      outputs.at[i] = from_float<Output>(sums.at[i]);
    }
    return outputs;
  }

  TS_INLINE void write(int m, const Quad<Output>& outputs) const {
    Output* row = static_cast<Output*>(args_.d) + m * args_.ldd + tile_.n;
    const int columns = args_.n - tile_.n;
    if constexpr (kStoreQuads) {
      if (column(0) < columns) *reinterpret_cast<Quad<Output>*>(row + column(0)) = outputs;
    } else {
#pragma unroll
      for (int i = 0; i < kQuad; ++i) {
        if (column(i) < columns) row[column(i)] = outputs.at[i];
      }
    }
  }

  const Arguments& args_;
  const Tile& tile_;
  Output bias_[kQuad];
  float w_scales_[kQuad];
};

}  // namespace tilesweep::portable
