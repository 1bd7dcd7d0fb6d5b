// Warpgroup MMA (wgmma).
//
// The instruction's operand list depends on its width, so src/families/hopper/program.cpp defines TS_MMA_N,
// TS_MMA_ACCUMULATORS, and TS_MMA_TEXT and TS_MMA_FROM_REGISTERS_TEXT.
#pragma once

#include "kernels/ptx/basics.cuh"

namespace tilesweep::hopper {

// One thread's share of a 64 x TS_MMA_N accumulator tile. Warp w has rows 16w to 16w + 15. A fragment is 8
// columns of those rows, of which lane l holds four values: columns 2(l % 4) and the next, in row l / 4 and
// then in that row + 8.
struct MmaAccumulator {
  float value[TS_MMA_N / 2];

  TS_INLINE float4 fragment(int group) const {
    return {value[4 * group], value[4 * group + 1], value[4 * group + 2], value[4 * group + 3]};
  }
  TS_INLINE void set_fragment(int group, float4 four) {
    value[4 * group] = four.x, value[4 * group + 1] = four.y;
    value[4 * group + 2] = four.z, value[4 * group + 3] = four.w;
  }
  // Keeps the compiler from moving accesses to these registers across this point, since asynchronous MMAs
  // write them.
  TS_INLINE void fence_registers() { asm volatile("" : TS_MMA_ACCUMULATORS(value)::"memory"); }
  // Assigning {} can compile to a loop over local memory, which takes the accumulators out of registers.
  TS_INLINE void fill(float with) {
#pragma unroll
    for (int i = 0; i < TS_MMA_N / 2; ++i) value[i] = with;
    fence_registers();
  }
};

// The descriptor of a K-major operand in shared memory, with the 128-byte swizzle.
TS_INLINE u64 matrix_descriptor(u32 address_in_16_bytes) {
  constexpr u64 kGroupStride = u64{1024 / 16} << 32;
  constexpr u64 kSwizzle128 = u64{1} << 62;
  return kSwizzle128 | kGroupStride | address_in_16_bytes;
}

// acc = (accumulate ? acc : 0) + rows * columns^T, over 32 bytes of K.
TS_INLINE void wgmma(MmaAccumulator& acc, u64 rows, u64 columns, bool accumulate) {
  asm volatile(TS_MMA_TEXT
               : TS_MMA_ACCUMULATORS(acc.value)
               : "l"(rows), "l"(columns), "r"(static_cast<int>(accumulate)));
}

// One thread's share of a 64 x 16 row operand of 16-bit elements, in the order of an accumulator's fragments.
struct RowFragment {
  u32 pairs[4];

  // Keeps the compiler from computing these after a wgmma_fence that follows.
  TS_INLINE void fence_registers() {
    asm volatile("" : "+r"(pairs[0]), "+r"(pairs[1]), "+r"(pairs[2]), "+r"(pairs[3])::"memory");
  }
};

// acc += rows * columns^T, with the rows in registers.
TS_INLINE void wgmma(MmaAccumulator& acc, const RowFragment& rows, u64 columns) {
  asm volatile(TS_MMA_FROM_REGISTERS_TEXT
               : TS_MMA_ACCUMULATORS(acc.value)
               : "r"(rows.pairs[0]), "r"(rows.pairs[1]), "r"(rows.pairs[2]), "r"(rows.pairs[3]),
                 "l"(columns));
}

TS_INLINE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TS_INLINE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
TS_INLINE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

}  // namespace tilesweep::hopper
