// Runs the epilogue's steps on wgmma fragments, and fetches the row scales and bias that they need.
#pragma once

#include "kernels/hopper/consumer.cuh"

namespace tilesweep::hopper {

static_assert(sizeof(Gemm::Output) == 2, "kernels/hopper/store.cuh moves pairs of 16-bit elements");

// Each warpgroup stages the vectors for its own rows, so that one's epilogue can overlap another's MMAs.
// Under split-K any warp may reduce any row, so the whole team stages them together.
constexpr int kStagingThreads = 32 * (kSplitK ? kTeamWarps : 4);
constexpr int kStagedRows = kStagingThreads / 32 * kRowBlocks * kWarpRows;

// A tile's part of a vector along M or N. It is loaded into registers before the K loop, which hides the
// latency, and staged in shared memory afterwards.
template <typename T, bool AlongM>
class TileVector {
 public:
  static constexpr bool kAlongRows = AlongM != kSwap;
  static constexpr int kLength = kAlongRows ? kStagedRows : kColumns;

  // `index` maps a position in the tile to an element of `source`.
  template <typename Index>
  TS_INLINE void fetch(const T* source, Index index) {
    const int first = kAlongRows ? threadIdx.x % (32 * kTeamWarps) / kStagingThreads * kStagedRows : 0;
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) held_[i] = __ldcg(source + index(first + position(i)));
  }

  TS_INLINE void stage(float* shared, float factor = 1) const {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      if (position(i) >= kLength) break;
      if constexpr (sizeof(T) == 2) {
        shared[position(i)] = to_float(Gemm::Bias{held_[i]});
      } else {
        shared[position(i)] = factor == 1 ? held_[i] : factor * held_[i];
      }
    }
  }

  // The entries for this thread's four accumulators of the fragment at a tile's `row` and `column`.
  static TS_INLINE epilogue::Values<4> at(const float* shared, u32 row, int column) {
    if constexpr (!kAlongRows) {
      const float2 pair = reinterpret_cast<const float2*>(shared + column)[ptx::lane() % 4];
      return {pair.x, pair.y, pair.x, pair.y};
    } else {
      constexpr bool kExchanged = kSwap && Gemm::kGated;  // See GateExchange.
      const u32 first = kExchanged ? row - row % (2 * kGateRun) / 2 : row;
      const float* upper = shared + (kSplitK ? first : first % kStagedRows) + ptx::lane() / 4;
      const float lower = upper[kExchanged ? kGateRun : 8];
      return {upper[0], upper[0], lower, lower};
    }
  }

 private:
  static constexpr int kPerThread = (kLength + kStagingThreads - 1) / kStagingThreads;

  static TS_INLINE int position(int i) { return i * kStagingThreads + threadIdx.x % kStagingThreads; }

  T held_[kPerThread];
};

class TileEpilogue {
 public:
  TS_INLINE TileEpilogue(const Arguments& args, const Tile& tile, int warp)
      : warp_(warp), shared_(ptx::shared_pointer<float>(kControlBytes) + (kSplitK ? 0 : warp / 4 * kFloats)) {
    const auto of_w = [&](int position) {
      return (Gemm::kGrouped ? tile.group * args.n : 0) + weight_row(args, tile.n + position);
    };
    if constexpr (Gemm::kBias) bias_.fetch(args.bias, of_w);
    if constexpr (Gemm::kScalesW)
      w_scale_.fetch(args.w_scale,
                     [&](int position) { return args.w_scale_step ? of_w(position) : tile.group; });
    if constexpr (Gemm::kRowScaled) {
      a_scale_.fetch(args.a_scale, [&](int position) {
        const int row = min(tile.m + position, tile.m_end - 1);
        return (Gemm::kGathered ? args.a_rows[row] : row) * args.a_scale_step;
      });
    }
  }

  // All the threads that share the vectors call this once, before `apply`.
  TS_INLINE void stage_vectors() const {
    if constexpr (Gemm::kBias || Gemm::kScalesW) {
      if constexpr (!kSplitK) sync();  // Waits until the previous tile's vectors have been read.
      if constexpr (Gemm::kBias) bias_.stage(shared_);
      if constexpr (Gemm::kScalesW) w_scale_.stage(shared_ + kWScales, Mma::kAccumulatorScale);
      if constexpr (Gemm::kRowScaled) a_scale_.stage(shared_ + kAScales);
      sync();
    }
  }

  // Returns a fragment's outputs: the packed pair in its upper row, and the pair in its lower row. A gated
  // fragment has gates in the one and ups in the other, and gives only the first pair.
  TS_INLINE uint2 apply(float4 acc, int row, int column) const {
    const Fragment fragment = prepare(acc, row, column);
    if constexpr (Gemm::kGated) {
      return {pack(run_steps<4>([&](int i) { return Pick{fragment, i % 2 * 2 + i / 2}; }), 0), 0};
    } else {
      const auto values = Gemm::Epilogue::apply(fragment.values, fragment.operands);
      return {pack(values, 0), pack(values, 2)};
    }
  }

  // The same for the `group`th 8 columns of the outputs that a warp's accumulators give.
  TS_INLINE uint2 outputs(const MmaAccumulator& acc, int row, int group) const {
    if constexpr (Gemm::kGated && !kSwap) {
      const int gate = group / 2 * 4 + group % 2;
      const Fragment gates = prepare(acc.fragment(gate), row, 8 * gate);
      const Fragment ups = prepare(acc.fragment(gate + 2), row, 8 * gate + kGateRun);
      const auto values = run_steps<8>([&](int i) { return Pick{i % 2 == 0 ? gates : ups, i / 2}; });
      return {pack(values, 0), pack(values, 2)};
    } else {
      return apply(acc.fragment(group), row, 8 * group);
    }
  }

 private:
  using BiasVector = TileVector<unsigned short, false>;
  using AScaleVector = TileVector<float, true>;
  static constexpr int kWScales = Gemm::kBias ? BiasVector::kLength : 0;
  static constexpr int kAScales = kWScales + (Gemm::kScalesW ? BiasVector::kLength : 0);
  static constexpr int kFloats = kAScales + (Gemm::kRowScaled ? AScaleVector::kLength : 0);

  struct Fragment {
    epilogue::Values<4> values;
    epilogue::Operands<4> operands;
  };
  struct Pick {
    const Fragment& fragment;
    int index;
  };

  TS_INLINE Fragment prepare(float4 acc, int row, int column) const {
    constexpr float kScale = Gemm::kScalesW ? 1 : Mma::kAccumulatorScale;
    Fragment fragment{{acc.x, acc.y, acc.z, acc.w}};
    if constexpr (kScale != 1)
      fragment.values = {kScale * acc.x, kScale * acc.y, kScale * acc.z, kScale * acc.w};
    if constexpr (Gemm::kRowScaled) fragment.operands.a_scale = a_scale_.at(shared_ + kAScales, row, column);
    if constexpr (Gemm::kScalesW) fragment.operands.w_scale = w_scale_.at(shared_ + kWScales, row, column);
    if constexpr (Gemm::kBias) fragment.operands.bias = bias_.at(shared_, row, column);
    return fragment;
  }

  // Runs the steps on N values in the order that `pick` gives.
  template <int N, typename Picker>
  static TS_INLINE auto run_steps(Picker pick) {
    epilogue::Values<N> values;
    epilogue::Operands<N> operands;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const auto [from, index] = pick(i);
      values.at[i] = from.values.at[index];
      operands.a_scale.at[i] = from.operands.a_scale.at[index];
      operands.w_scale.at[i] = from.operands.w_scale.at[index];
      operands.bias.at[i] = from.operands.bias.at[index];
    }
    return Gemm::Epilogue::apply(values, operands);
  }

  template <int N>
  static TS_INLINE u32 pack(const epilogue::Values<N>& values, int first) {
    return from_float_pair<Gemm::Output>(values.at[first], values.at[first + 1]);
  }

  TS_INLINE void sync() const {
    ptx::named_sync(kSplitK ? kConsumersBarrier : warpgroup_barrier(warp_), kStagingThreads);
  }

  int warp_;
  float* shared_;
  BiasVector bias_;
  TileVector<float, false> w_scale_;
  AScaleVector a_scale_;
};

}  // namespace tilesweep::hopper
