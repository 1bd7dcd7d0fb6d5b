// Runs the epilogue's steps on a tile's accumulators, and stores the results.
//
// The accumulators are staged in shared memory, a band of rows at a time. That turns any MMA's register
// layout into coalesced stores. It is also where split-K's partial results are added, always in the same
// order.
#pragma once

#include "kernels/portable/tiles.cuh"

namespace tilesweep::portable {

class TileEpilogue {
 public:
  // Constructed before the K loop, which hides the latency of these loads.
  TS_INLINE TileEpilogue(const Arguments& args, const Tile& tile) : args_(args), tile_(tile) {
#pragma unroll
    for (int i = 0; i < kQuad; ++i) {
      const i64 n = (Gemm::kGrouped ? i64{tile.group} * args.n : 0) + row_of_w(args, tile.n + column(i));
      if constexpr (Gemm::kBias) bias_[i] = static_cast<const Gemm::Bias*>(args.bias)[n];
      if constexpr (Gemm::kScalesW) w_scales_[i] = args.w_scale[args.w_scale_step != 0 ? n : tile.group];
    }
  }

  // Every thread of the cluster calls this. Afterwards shared memory is free.
  TS_INLINE void store(const Accumulators& acc) const {
    const int rows = min(tile_.rows, kBlockM);
#pragma unroll 1
    for (int band = 0; band < kBands && band * kBandRows < rows; ++band) {
      stage(acc, band);
      sync_splits();
      store_band(band * kBandRows, min(rows - band * kBandRows, kBandRows));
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
  static constexpr int kColumnsPerOutput = Gemm::Epilogue::kColumnsPerOutput;
  static constexpr int kOutputs = kQuad / kColumnsPerOutput;  // Of a thread, in one row.
  static_assert(kQuad % kColumnsPerOutput == 0);

  template <typename T, int N>
  struct alignas(N * sizeof(T)) Vector {
    T at[N];
  };
  using Quad = Vector<float, kQuad>;
  using Outputs = Vector<Gemm::Output, kOutputs>;

  // The tile column of a thread's value `i`. Without vector stores, adjacent outputs go to adjacent threads,
  // so that the stores coalesce.
  static TS_INLINE int column(int i) {
    const int thread = thread_index() % kRowThreads;
    if constexpr (kStoreQuads) return thread * kQuad + i;
    return (i / kColumnsPerOutput * kRowThreads + thread) * kColumnsPerOutput + i % kColumnsPerOutput;
  }

  static TS_INLINE int staged(int warp_k, int row) {
    return (warp_k * kBandRows + row) * kLayout.staged_pitch;
  }

  static TS_INLINE void stage(const Accumulators& acc, int band) {
    const WarpPosition warp;
    const Coordinate first = lane_origin(Lanes::index());
    const int own = opaque(4 * (staged(warp.k, warp.m + first.m) + warp.n + first.n));
#pragma unroll
    for (int m = 0; m < kBlocksM; ++m) {
      if (m / kLayout.staged_blocks != band) continue;
#pragma unroll
      for (int n = 0; n < kBlocksN; ++n) {
#pragma unroll
        for (int i = 0; i < kLaneAccumulators; ++i) {
          const int row = m % kLayout.staged_blocks * kBlocksApartM + accumulator_offset(i).m;
          if (first.m + accumulator_offset(i).m >= kBlockM) continue;
          shared_at<float>(own + 4 * (staged(0, row) + n * kBlocksApartN + accumulator_offset(i).n)) =
              acc[m][n][i];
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
      const float a_scale = Gemm::kRowScaled ? args_.a_scale[row_of_a(args_, m) * args_.a_scale_step] : 1.0f;
      write(m, apply_steps(total(row, splits), a_scale));
    }
  }

  static TS_INLINE Quad read(const float* row) {
    if constexpr (kStoreQuads) return *reinterpret_cast<const Quad*>(row + column(0));
    return {{row[column(0)], row[column(1)], row[column(2)], row[column(3)]}};
  }

  // Missing splits add zeros, so that no branch separates the loads.
  static TS_INLINE Quad total(int row, int splits) {
    Quad sum{};
#pragma unroll 1
    for (int warp_k = 0; warp_k < kWarpsK; warp_k += kClustered ? 1 : kWarpsK) {
#pragma unroll
      for (int part = 0; part < (kClustered ? kMaxSplits : kWarpsK); ++part) {
        const float* own = &shared_at<float>(4 * staged(kClustered ? warp_k : part, row));
        const Quad term = !kClustered || part < splits ? read(in_split(own, part)) : Quad{};
#pragma unroll
        for (int i = 0; i < kQuad; ++i) sum.at[i] += term.at[i];
      }
    }
    return sum;
  }

  TS_INLINE Outputs apply_steps(Quad acc, float a_scale) const {
    Outputs outputs;
#pragma unroll
    for (int i = 0; i < kOutputs; ++i) {
      epilogue::Values<kColumnsPerOutput> values;
      epilogue::Operands<kColumnsPerOutput> operands;
#pragma unroll
      for (int j = 0; j < kColumnsPerOutput; ++j) {
        const int own = i * kColumnsPerOutput + j;
        values.at[j] = acc.at[own] * (1 / kWeightGain);
        if constexpr (Gemm::kRowScaled) operands.a_scale.at[j] = a_scale;
        if constexpr (Gemm::kScalesW) operands.w_scale.at[j] = w_scales_[own];
        if constexpr (Gemm::kBias) operands.bias.at[j] = to_float(bias_[own]);
      }
      outputs.at[i] = from_float<Gemm::Output>(Gemm::Epilogue::apply(values, operands).at[0]);
    }
    return outputs;
  }

  TS_INLINE void write(int m, const Outputs& outputs) const {
    auto* row = static_cast<Gemm::Output*>(args_.d) + m * args_.ldd + tile_.n / kColumnsPerOutput;
    const int columns = args_.n - tile_.n;
    if constexpr (kStoreQuads) {
      if (column(0) < columns) *reinterpret_cast<Outputs*>(row + column(0) / kColumnsPerOutput) = outputs;
    } else {
#pragma unroll
      for (int i = 0; i < kOutputs; ++i) {
        const int first = column(i * kColumnsPerOutput);
        if (first < columns) row[first / kColumnsPerOutput] = outputs.at[i];
      }
    }
  }

  const Arguments& args_;
  const Tile& tile_;
  Gemm::Bias bias_[kQuad];
  float w_scales_[kQuad];
};

}  // namespace tilesweep::portable
