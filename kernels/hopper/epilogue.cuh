// Runs the epilogue's steps on wgmma fragments, and fetches the row scales and bias that they need.
#pragma once

#include "kernels/hopper/consumer.cuh"

namespace tilesweep::hopper {

// The stores move pairs of 16-bit elements, one for each accumulator.
static_assert(sizeof(Gemm::Output) == 2 && Gemm::Epilogue::kColumnsPerOutput == 1,
              "kernels/hopper/store.cuh has no store for this output type or width");

// A tile's part of a vector along M or N. It is loaded into registers before the K loop, which hides the
// latency, and staged in shared memory for the whole team afterwards.
template <typename T, bool AlongM>
class TileVector {
 public:
  static constexpr int kLength = AlongM ? kMaxBlockM : kMaxBlockN;

  TS_INLINE void fetch(const T* source, int first, int extent, int step) {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i)
      held_[i] = __ldcg(source + min(first + position(i), extent - 1) * step);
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
  static TS_INLINE epilogue::Values<4> at(const float* shared, int row, int column) {
    if constexpr (AlongM == kSwap) {
      const float2 pair = reinterpret_cast<const float2*>(shared + column)[ptx::lane() % 4];
      return {pair.x, pair.y, pair.x, pair.y};
    } else {
      const float* upper = shared + row + ptx::lane() / 4;
      return {upper[0], upper[0], upper[8], upper[8]};
    }
  }

 private:
  static constexpr int kTeamThreads = 32 * kTeamWarps;
  static constexpr int kPerThread = (kLength + kTeamThreads - 1) / kTeamThreads;

  static TS_INLINE int position(int i) { return i * kTeamThreads + threadIdx.x % kTeamThreads; }

  T held_[kPerThread];
};

class TileEpilogue {
 public:
  TS_INLINE TileEpilogue(const Arguments& args, const Tile& tile, int team)
      : team_(team),
        shared_(ptx::shared_pointer<float>(args.shared.vectors + team * args.shared.vector_bytes)) {
    const int first_row = Gemm::kGrouped ? tile.group * args.n : 0;
    if constexpr (Gemm::kBias) bias_.fetch(args.bias + first_row, tile.n, args.n, 1);
    if constexpr (Gemm::kScalesW) w_scale_.fetch(args.w_scale + first_row, tile.n, args.n, args.w_scale_step);
    if constexpr (Gemm::kRowScaled) a_scale_.fetch(args.a_scale, tile.m, args.m, args.a_scale_step);
  }

  // The whole team calls this once, before `apply`.
  TS_INLINE void stage_vectors() const {
    if constexpr (Gemm::kBias || Gemm::kScalesW) {
      if constexpr (!kSplitK) sync_team();  // Waits until the previous tile's vectors have been read.
      if constexpr (Gemm::kBias) bias_.stage(shared_);
      if constexpr (Gemm::kScalesW) w_scale_.stage(shared_ + kWScales, Mma::kAccumulatorScale);
      if constexpr (Gemm::kRowScaled) a_scale_.stage(shared_ + kAScales);
      sync_team();
    }
  }

  // Returns a fragment's outputs: the packed pair in its upper row, and the pair in its lower row.
  TS_INLINE uint2 apply(float4 acc, int row, int column) const {
    epilogue::Operands<4> operands;
    if constexpr (Gemm::kRowScaled) operands.a_scale = a_scale_.at(shared_ + kAScales, row, column);
    if constexpr (Gemm::kScalesW) operands.w_scale = w_scale_.at(shared_ + kWScales, row, column);
    if constexpr (Gemm::kBias) operands.bias = bias_.at(shared_, row, column);
    const auto values = Gemm::Epilogue::apply(epilogue::Values<4>{acc.x, acc.y, acc.z, acc.w}, operands);
    return {from_float_pair<Gemm::Output>(values.at[0], values.at[1]),
            from_float_pair<Gemm::Output>(values.at[2], values.at[3])};
  }

 private:
  static constexpr int kWScales = kMaxBlockN;
  static constexpr int kAScales = 2 * kMaxBlockN;

  TS_INLINE void sync_team() const { ptx::named_sync(1 + team_, 32 * kTeamWarps); }

  int team_;
  float* shared_;
  TileVector<unsigned short, false> bias_;
  TileVector<float, false> w_scale_;
  TileVector<float, true> a_scale_;
};

}  // namespace tilesweep::hopper
