// The main loop, which computes a warp's accumulators for one tile of D.
//
// Fragments are double-buffered: the next step's are read during this step's MMAs, across the barrier between
// K tiles too.
#pragma once

#include "kernels/pipeline/tail.h"
#include "kernels/portable/loader.cuh"

namespace tilesweep::portable {

class KLoop {
 public:
  TS_INLINE KLoop(const Sources& sources, Accumulators& acc)
      : loader_(sources), scales_(sources.scales), acc_(acc) {}

  // Afterwards no warp uses the buffers any more.
  TS_INLINE void run(int k_tiles) {
    fill();
    const Tail tail = Handler::of(k_tiles);
    if (tail.has_hot_loop) {
#pragma unroll 1
      for (int left = k_tiles - tail.number; left > 0; left -= Handler::kDepth)
        multiply_tiles<Handler::kDepth, true>();
    }
    // The drain is the same with a hot loop as without, so one copy of it serves both.
    Handler::dispatch(
        {false, tail.number}, [&](auto drain) __attribute__((always_inline)) {
          multiply_tiles<decltype(drain)::kNumber, false>();
        });
    loader_.finish();
    sync_cta();
  }

 private:
  using Handler = TailHandler<Loader::kSlots>;
  static constexpr int kSliceSteps = kSliceChunks / kStepChunks;
  static constexpr int kSteps = kSlices / kWarpsK * kSliceSteps;

  struct Fragments {
    Fragment w[kBlocksN];
    Fragment a[kBlocksM];
  };

  static TS_INLINE void clear(Accumulators& acc) {
    for_each_accumulator([&](int m, int n, int i) { acc[m][n][i] = 0; });
  }

  template <typename Work>
  static TS_INLINE void for_each_accumulator(Work&& work) {
#pragma unroll
    for (int m = 0; m < kBlocksM; ++m) {
#pragma unroll
      for (int n = 0; n < kBlocksN; ++n) {
#pragma unroll
        for (int i = 0; i < kLaneAccumulators; ++i) work(m, n, i);
      }
    }
  }

  TS_INLINE void fill() {
#pragma unroll Loader::kSlots
    for (int tile = 0; tile < kLayout.ahead; ++tile) fetch_whole(tile % Loader::kSlots);
    clear(acc_);
    complete(0, true);
    read_step(0);
  }

  TS_INLINE void fetch_whole(int slot) {
    loader_.fetch_w(slot);
    loader_.fetch_rest(slot);
  }

  // The next global loads are issued before the barrier, which keeps the compiler from delaying them.
  TS_INLINE void complete(int slot, bool fetch) {
    loader_.complete(slot);
    scheduling_barrier();
    if (fetch && !kLayout.async) fetch_whole(slot);
    sync_cta();
  }

  // Multiplies one step, and recurses for the rest of `Tiles` K tiles. This is recursion because the compiler
  // does not always unroll a loop, and run-time indices would move slots and fragments to local memory.
  template <int Tiles, bool Hot, int Slot = 0, int Step = 0>
  TS_INLINE void multiply_tiles() {
    constexpr bool kLastStep = Step + 1 == kSteps;
    if constexpr (!kLastStep) {
      read_step(Step + 1);
    } else if constexpr (Hot || Slot + 1 < Tiles) {
      complete((Slot + 1) % Loader::kSlots, Hot);
      buffer_ = next_buffer(buffer_);
      read_step(0);
    }
    // The cp.async are spread over two steps, so that they do not delay the reads of fragments.
    if constexpr (Hot && kLayout.async && Step == 0) loader_.fetch_w(Slot);
    if constexpr (Hot && kLayout.async && Step == 1) loader_.fetch_rest(Slot);
    if constexpr (Gemm::kBlockScaled && Step % kSliceSteps == kSliceSteps - 2) read_scales(Step);
    multiply_step(Step);
    scheduling_barrier();
    if constexpr (!kLastStep) {
      multiply_tiles<Tiles, Hot, Slot, Step + 1>();
    } else if constexpr (Slot + 1 < Tiles) {
      multiply_tiles<Tiles, Hot, Slot + 1>();
    }
  }

  // Counted from the warp's first slice.
  static TS_INLINE int slice_of(int step) { return step / kSliceSteps * kWarpsK; }

  // The warp's blocks start at `first_row`, and are `RowsApart`.
  template <int RowsApart, int Blocks>
  TS_INLINE void read(Fragment (&fragments)[Blocks], int step, int first_row, FragmentSource source) const {
    const int own = buffer_ + warp_.k * kSlicePitch + (first_row + source.row) * kSliceBytes;
    const int chunk =
        opaque(own + swizzled(source.row, source.chunk)) ^ (step % kSliceSteps * kStepChunks * kChunkBytes);
#pragma unroll
    for (int block = 0; block < Blocks; ++block) {
      read_fragment(fragments[block], chunk, slice_of(step) * kSlicePitch + block * RowsApart * kSliceBytes);
    }
  }

  TS_INLINE void read_step(int step) {
    const FragmentSource a = a_source(Lanes::index());
    read<kBlocksApartN>(fragments_[step % 2].w, step, warp_.n, w_source(Lanes::index()));
    read<kBlocksApartM>(fragments_[step % 2].a, step, kFirstRowOfA + warp_.m, {a.row % kBlockM, a.chunk});
  }

  TS_INLINE void read_scales(int step) {
    const int slice = buffer_ + kScalesOffset + 4 * warp_.k * kLayout.slice_scales;
    const int of_a = opaque(slice + 4 * (warp_.m + lane_origin(Lanes::index()).m % kBlockM));
    const int of_w = opaque(slice + 4 * (kBlockM + warp_.n / kBlock));
    const int skip = slice_of(step) * kLayout.slice_scales;
    for_each_accumulator([&](int m, int n, int i) {
      a_scales_[m][i] =
          shared_at<float>(of_a + 4 * (skip + m * kBlocksApartM + accumulator_offset(i).m % kBlockM));
      if constexpr (Gemm::kGated) {
        const int column =
            warp_.n + n * kBlocksApartN + lane_origin(Lanes::index()).n + accumulator_offset(i).n;
        w_scales_[n][i] = shared_at<float>(slice + 4 * (skip + kBlockM + scales_.gated_slot(column)));
      } else {
        w_scales_[n][i] = shared_at<float>(of_w + 4 * (skip + n * kLayout.warps_n));
      }
    });
  }

  // FP8 MMAs accumulate with reduced precision, so each slice's partial accumulators are promoted to FP32.
  TS_INLINE void multiply_step(int step) {
    const Fragments& fragments = fragments_[step % 2];
    if (Gemm::kFp8 && step % kSliceSteps == 0) clear(partials_);
#pragma unroll
    for (int n = 0; n < kBlocksN; ++n) {
#pragma unroll
      for (int m = 0; m < kBlocksM; ++m)
        multiply(Gemm::kFp8 ? partials_[m][n] : acc_[m][n], fragments.w[n], fragments.a[m]);
    }
    if (!Gemm::kFp8 || step % kSliceSteps != kSliceSteps - 1) return;
    for_each_accumulator([&](int m, int n, int i) {
      acc_[m][n][i] += partials_[m][n][i] * (Gemm::kBlockScaled ? a_scales_[m][i] * w_scales_[n][i] : 1.0f);
    });
  }

  Loader loader_;
  const ScaleSources& scales_;
  Accumulators& acc_;
  WarpPosition warp_;
  int buffer_ = 0;
  Fragments fragments_[2];
  Accumulators partials_;
  float a_scales_[kBlocksM][kLaneAccumulators];
  float w_scales_[kBlocksN][kLaneAccumulators];
};

}  // namespace tilesweep::portable
