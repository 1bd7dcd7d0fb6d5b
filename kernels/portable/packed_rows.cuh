// 4-bit weights on their way into shared memory, where they lie as 16-bit weights do.
#pragma once

#include "kernels/portable/tiles.cuh"

namespace tilesweep::portable {

// A thread takes chunks of codes. Each is what one lane has of a panel in one slice: 16 columns of each of
// two rows. A gated tile interleaves rows from two places in W, so there a thread's two rows each have a
// chunk of their own, of which half is used.
class PackedRows {
  static constexpr int kPanelChunks = kPackedPerRow * four_bit::kPanelRows;
  static constexpr int kPanels = kBlockN / four_bit::kPanelRows;
  static constexpr int kChunks = kSlices * kPanels * kPanelChunks;
  static constexpr int kPasses = (kChunks + kThreads - 1) / kThreads;
  static constexpr int kRecordSlices = four_bit::kRecordK / kSliceK;
  static constexpr int kGroups = (kSliceK - 1) / Gemm::packed().group + 1;  // Of a slice.
  static constexpr int kScaleBits = 8 * Gemm::packed().scale_bytes();
  using ScalePair = Conditional<kScaleBits == 16, u32, u16>;
  static constexpr int kSources = Gemm::kGated ? 2 : 1;

 public:
  // One K tile's loads. Each scale and zero point is a pair, for the two rows.
  struct Held {
    Chunk codes[kPasses][kSources];
    u32 scales[kPasses][kSources][kGroups];
    u32 zeros[kPasses][kSources][kGroups];
  };

  // A panel past the end of W is replaced by the last, and its results are never stored.
  TS_INLINE PackedRows(const Arguments& args, const Tile& tile) : last_slice_((args.k - 1) / kSliceK) {
    const int last = (args.n - 1) / four_bit::kPanelRows;
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
#pragma unroll
      for (int source = 0; source < kSources; ++source) {
        const int first = tile.n + panel(pass) * four_bit::kPanelRows;
        const int own = row_of_w(args, Gemm::kGated ? first + 8 * source + row() : first);
        const i64 index = i64{tile.group} * (last + 1) + own / four_bit::kPanelRows;
        panels_[pass][source] = args.w + index * Gemm::packed().panel_bytes(args.k);
        rows_[pass][source] = Gemm::kGated ? own % four_bit::kPanelRows : row();
      }
    }
  }

  TS_INLINE void prefetch(int first_slice) const {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int own = min(first_slice + slice(pass), last_slice_);
      prefetch_line(record(pass, 0, own) + codes_offset(pass, 0, own));
    }
  }

  // A slice past the end of K is replaced by the last, which meets zeros in A.
  TS_INLINE void read(int first_slice, Held& held) const {
    constexpr four_bit::Layout kPacking = Gemm::packed();
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const int own = min(first_slice + slice(pass), last_slice_);
#pragma unroll
      for (int source = 0; source < kSources; ++source) {
        const u8* from = record(pass, source, own);
        held.codes[pass][source] = *reinterpret_cast<const Chunk*>(from + codes_offset(pass, source, own));
        const int pair = kPacking.scale_index(rows_[pass][source] % 8, own % kRecordSlices * kSliceK) / 2;
#pragma unroll
        for (int i = 0; i < kGroups; ++i) {
          held.scales[pass][source][i] =
              reinterpret_cast<const ScalePair*>(from + four_bit::kCodeBytes)[pair + i];
          if constexpr (kPacking.zero_points)
            held.zeros[pass][source][i] =
                reinterpret_cast<const u16*>(from + kPacking.zeros_offset())[pair + i];
        }
      }
    }
  }

  TS_INLINE void write(const Held& held, int buffer) const {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      if (kChunks % kThreads != 0 && number(pass) >= kChunks) continue;
      const int first_row = panel(pass) * four_bit::kPanelRows + row();
      const int own = opaque(buffer + slice(pass) * kSlicePitch + first_row * kSliceBytes +
                             swizzled(row(), 0) + 4 * (thread_index() % 4));
#pragma unroll
      for (int i = 0; i < 2 * kSliceChunks; ++i) {
        const int chunk = i / 2;
        shared_at<u32>((own ^ chunk * kChunkBytes) + i % 2 * 8 * kSliceBytes) =
            unpack_pair(held, pass, i % 2, 8 * chunk);
        // Otherwise the compiler unpacks many words at once, and runs out of registers.
        if (i % 4 == 3) scheduling_barrier();
      }
    }
  }

 private:
  static TS_INLINE int number(int pass) { return pass * kThreads + thread_index(); }
  static TS_INLINE int panel(int pass) { return number(pass) / kPanelChunks % kPanels; }
  static TS_INLINE int slice(int pass) { return number(pass) / kPanelChunks / kPanels; }
  static TS_INLINE int row() { return thread_index() % kPanelChunks / 4; }

  TS_INLINE const u8* record(int pass, int source, int slice) const {
    return panels_[pass][source] + i64{slice / kRecordSlices} * Gemm::packed().record_bytes();
  }
  TS_INLINE int codes_offset(int pass, int source, int slice) const {
    const int lane =
        Gemm::kGated ? rows_[pass][source] % 8 * 4 + thread_index() % 4 : thread_index() % kPanelChunks;
    return (slice % kRecordSlices * kPanelChunks + lane) * kChunkBytes;
  }

  // The thread's two weights among the 8 from `column` on, in its upper or lower row.
  TS_INLINE u32 unpack_pair(const Held& held, int pass, int lower, int column) const {
    constexpr four_bit::Layout kPacking = Gemm::packed();
    const int group = column / kPacking.group;
    const int source = Gemm::kGated ? lower : 0;
    const int half = Gemm::kGated ? rows_[pass][source] / 8 : lower;  // Of the panel.
    const u32 bits = held.scales[pass][source][group] >> half * kScaleBits & ((1U << kScaleBits) - 1);
    const float scale = four_bit::scale_value<Gemm::Input>(Gemm::kFormat, bits) * kWeightGain;
    const u32 zero =
        kPacking.zero_points ? held.zeros[pass][source][group] >> 8 * half & 15 : four_bit::kDefaultZero;
    float weights[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int index = four_bit::code_index(0, column + i);
      const u32 word = held.codes[pass][source].words[index / 8];
      const u32 code = half == 0 ? four_bit::code_in(Gemm::kFormat, word, index % 8)
                                 : four_bit::code_in(Gemm::kFormat, word, index % 8 + 1);
      weights[i] = four_bit::weight(Gemm::kFormat, code, scale, zero);
    }
#if defined(__CUDA_ARCH__)
    return from_float_pair<Gemm::Input>(weights[0], weights[1]);
#else
    return from_float<Gemm::Input>(weights[0]).bits | u32{from_float<Gemm::Input>(weights[1]).bits} << 16;
#endif
  }

  int last_slice_;
  const u8* panels_[kPasses][kSources];
  int rows_[kPasses][kSources];  // In their panels.
};

}  // namespace tilesweep::portable
