// Turns FP32 sums into output values: row scales, bias and rounding.
#pragma once

#include "kernels/scheduler/tiles.cuh"

namespace tilesweep::hopper {

TS_DEVICE u32 round_pair(float low, float high) {
  u32 pair;
  if constexpr (kHalf) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

TS_DEVICE float widen(unsigned short bits) {
  if constexpr (!kHalf) return __uint_as_float(u32{bits} << 16);
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

// A tile's part of a vector along M or N. It is fetched into registers before the K loop, which hides the
// latency, and shared with the team after it.
template <typename T, bool AlongM>
class TileVector {
 public:
  static constexpr int kLength = AlongM ? kMaxBlockM : kMaxBlockN;

  TS_DEVICE void fetch(const T* source, int first, int extent, int step) {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i)
      held_[i] = __ldcg(source + min(first + position(i), extent - 1) * step);
  }

  TS_DEVICE void share(float* shared) const {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      if (position(i) >= kLength) break;
      if constexpr (sizeof(T) == 2) {
        shared[position(i)] = widen(held_[i]);
      } else {
        shared[position(i)] = held_[i];
      }
    }
  }

  // The entries for this thread's four sums of the fragment at a tile's `row` and `column`.
  static TS_DEVICE float4 at(const float* shared, int row, int column) {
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

  static TS_DEVICE int position(int i) { return i * kTeamThreads + threadIdx.x % kTeamThreads; }

  T held_[kPerThread];
};

class Finisher {
 public:
  TS_DEVICE Finisher(const Arguments& args, const Tile& tile, int team)
      : team_(team),
        shared_(ptx::shared_pointer<float>(args.shared.vectors + team * args.shared.vector_bytes)) {
    if constexpr (kBias) bias_.fetch(args.bias, tile.n, args.n, 1);
    if constexpr (kRowScaled) {
      w_scale_.fetch(args.w_scale, tile.n, args.n, args.w_scale_step);
      a_scale_.fetch(args.a_scale, tile.m, args.m, args.a_scale_step);
    }
  }

  // The whole team calls this once, before `finish`.
  TS_DEVICE void share_vectors() const {
    if constexpr (kBias || kRowScaled) {
      if constexpr (!kSplitK) sync_team();  // The last tile's vectors are no longer in use.
      if constexpr (kBias) bias_.share(shared_);
      if constexpr (kRowScaled) {
        w_scale_.share(shared_ + kWScales);
        a_scale_.share(shared_ + kAScales);
      }
      sync_team();
    }
  }

  // A fragment's outputs: the pair in its upper row and the pair in its lower one.
  TS_DEVICE uint2 finish(float4 sums, int row, int column) const {
    if constexpr (kRowScaled) {
      const float4 a = a_scale_.at(shared_ + kAScales, row, column);
      const float4 w = w_scale_.at(shared_ + kWScales, row, column);
      sums = {sums.x * a.x * w.x, sums.y * a.y * w.y, sums.z * a.z * w.z, sums.w * a.w * w.w};
    }
    if constexpr (kBias) {
      const float4 bias = bias_.at(shared_, row, column);
      sums = {sums.x + bias.x, sums.y + bias.y, sums.z + bias.z, sums.w + bias.w};
    }
    return {round_pair(sums.x, sums.y), round_pair(sums.z, sums.w)};
  }

 private:
  static constexpr int kWScales = kMaxBlockN;
  static constexpr int kAScales = 2 * kMaxBlockN;

  TS_DEVICE void sync_team() const { ptx::named_sync(1 + team_, 32 * kTeamWarps); }

  int team_;
  float* shared_;
  TileVector<unsigned short, false> bias_;
  TileVector<float, false> w_scale_;
  TileVector<float, true> a_scale_;
};

}  // namespace tilesweep::hopper
