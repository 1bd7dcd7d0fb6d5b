// The two ways in which K tiles reach shared memory.
//
// `fetch_w` and then `fetch_rest` issue a K tile's loads, kLayout.ahead tiles before it is needed. After
// `complete` and a barrier, the oldest tile is in the next buffer. Tiles past the end of K are zeros. A
// tile's slot is its number modulo kSlots, and must be known at compile time.
#pragma once

#include "kernels/portable/sources.cuh"

namespace tilesweep::portable {

// Through registers: for rows of any alignment, for 4-bit weights, and for GPUs with no asynchronous copy.
class RegisterLoader {
 public:
  static constexpr int kSlots = kLayout.async ? 1 : kLayout.ahead;

  explicit TS_INLINE RegisterLoader(const Sources& sources) : from_(sources) {}

  TS_INLINE void fetch_w(int slot) { read(from_.w, slots_[slot].w); }

  TS_INLINE void fetch_rest(int slot) {
    read(from_.a, slots_[slot].a);
    if constexpr (Gemm::kBlockScaled) {
#pragma unroll
      for (int i = 0; i < ScaleSources::kPerThread; ++i)
        slots_[slot].scales[i] = *from_.scales.at(i, from_.k);
    }
    slots_[slot].k = from_.k;
    from_.k.advance();
  }

  TS_INLINE void complete(int slot) {
    const Slot& held = slots_[slot];
    write(from_.w, held.w, held.k);
    write(from_.a, held.a, held.k);
    if constexpr (Gemm::kBlockScaled) {
#pragma unroll
      for (int i = 0; i < ScaleSources::kPerThread; ++i) {
        if (ScaleSources::in_tile(i)) shared_at<float>(buffer_ + ScaleSources::offset(i)) = held.scales[i];
      }
    }
    buffer_ = next_buffer(buffer_);
  }

  TS_INLINE void finish() {}

 private:
  // The two aligned chunks that a misaligned chunk overlaps. A chunk is read only if it holds a needed byte,
  // so no load can fault.
  struct Window {
    Chunk low, high;
  };
  struct Slot {
#if TS_FOUR_BIT
    PackedRows::Held w;
#else
    Window w[kSlices][Sources::W::kPasses];
#endif
    Window a[kSlices][Sources::A::kPasses];
    float scales[ScaleSources::kPerThread];
    KPosition k;
  };

#if TS_FOUR_BIT
  TS_INLINE void read(const PackedRows& rows, PackedRows::Held& held) const {
    rows.read(from_.k.slice(), held);
  }
  TS_INLINE void write(const PackedRows& rows, const PackedRows::Held& held, const KPosition&) const {
    rows.write(held, buffer_);
  }
#endif

  // Every load is unconditional, so that waiting for one tile does not wait for the next.
  template <typename Rows>
  TS_INLINE void read(const Rows& rows, Window (&windows)[kSlices][Rows::kPasses]) const {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      const int bytes = from_.k.valid_bytes(slice);
      const i64 first = i64{opaque(bytes > 0 ? from_.k.chunk + slice * kSliceChunks : 0)} * kChunkBytes;
#pragma unroll
      for (int pass = 0; pass < Rows::kPasses; ++pass) {
        const int shift = kVariant.aligned ? 0 : rows.misalignment(pass);
        const i64 low = first - shift;
        const i64 high = low + opaque(shift + bytes > kChunkBytes ? kChunkBytes : 0);
        const u8* row = rows.start_or_first(pass);
        windows[slice][pass].low = *reinterpret_cast<const Chunk*>(row + low);
        if constexpr (!kVariant.aligned)
          windows[slice][pass].high = *reinterpret_cast<const Chunk*>(row + high);
      }
    }
  }

  template <typename Rows>
  TS_INLINE void write(const Rows& rows, const Window (&windows)[kSlices][Rows::kPasses],
                       const KPosition& k) const {
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
#pragma unroll
      for (int pass = 0; pass < Rows::kPasses; ++pass) {
        const Window& window = windows[slice][pass];
        const Chunk chunk = kVariant.aligned ? window.low : shifted(window, rows.misalignment(pass));
        if (Rows::in_tile(pass))
          shared_at<Chunk>(Rows::offset(buffer_, slice, pass)) = mask_tail(chunk, k.valid_bytes(slice));
      }
    }
  }

  static TS_INLINE u32 pick(bool condition, u32 yes, u32 no) { return condition ? yes : no; }

  // Registers cannot be indexed at run time, so this shifts in three steps: by 8 bytes, by 4 and by the rest.
  static TS_INLINE Chunk shifted(const Window& window, int bytes) {
    u32 words[8];
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] = window.low.words[i], words[4 + i] = window.high.words[i];
#pragma unroll
    for (int i = 0; i < 6; ++i) words[i] = pick(bytes & 8, words[i + 2], words[i]);
#pragma unroll
    for (int i = 0; i < 5; ++i) words[i] = pick(bytes & 4, words[i + 1], words[i]);
    Chunk chunk;
#pragma unroll
    for (int i = 0; i < 4; ++i) chunk.words[i] = funnel_shift(words[i], words[i + 1], bytes & 3);
    return chunk;
  }

  static TS_INLINE Chunk mask_tail(Chunk chunk, int bytes) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int kept = max(0, min(bytes - 4 * i, 4));
      chunk.words[i] &= kVariant.aligned ? pick(bytes > 0, ~0U, 0) : (u64{1} << 8 * kept) - 1;
    }
    return chunk;
  }

  Sources from_;
  Slot slots_[kSlots];
  int buffer_ = 0;
};

#if defined(TS_HAS_CP_ASYNC) && TS_ALIGNED && !TS_FOUR_BIT

// With cp.async, straight into a ring of buffers.
class AsyncLoader {
 public:
  static constexpr int kSlots = 1;

  explicit TS_INLINE AsyncLoader(const Sources& sources) : from_(sources) {}

  TS_INLINE void fetch_w(int) { copy(from_.w); }

  TS_INLINE void fetch_rest(int) {
    copy(from_.a);
    if constexpr (Gemm::kBlockScaled) {
#pragma unroll
      for (int i = 0; i < ScaleSources::kPerThread; ++i) {
        if (ScaleSources::in_tile(i))
          ptx::cp_async_4(ptx::shared_address(buffer_ + ScaleSources::offset(i)),
                          from_.scales.at(i, from_.k));
      }
    }
    ptx::cp_async_commit();
    from_.k.advance();
    buffer_ = next_buffer(buffer_);
  }

  TS_INLINE void complete(int) { ptx::cp_async_wait<kLayout.ahead - 1>(); }
  TS_INLINE void finish() { ptx::cp_async_wait<0>(); }

 private:
  template <typename Rows>
  TS_INLINE void copy(const Rows& rows) const {
#pragma unroll
    for (int pass = 0; pass < Rows::kPasses; ++pass) {
#pragma unroll
      for (int slice = 0; slice < kSlices; ++slice) {
        ptx::cp_async_16(rows.has(pass), ptx::shared_address(Rows::offset(buffer_, slice, pass)),
                         rows.start(pass) + from_.k.bytes() + slice * kSliceBytes,
                         from_.k.valid_bytes(slice) == 0);
      }
    }
  }

  Sources from_;
  int buffer_ = 0;
};

using Loader = AsyncLoader;
#else
using Loader = RegisterLoader;
#endif

}  // namespace tilesweep::portable
