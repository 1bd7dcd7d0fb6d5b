// Warpgroup matrix products (wgmma), and moves of 8x8 matrices of 16-bit elements.
//
// One product's operand list depends on its width, so the host defines TS_MMA_N, TS_MMA_TEXT and TS_MMA_SUMS.
#pragma once

#include "kernels/ptx/basics.cuh"

namespace tilesweep::ptx {

// A warpgroup's 64 x TS_MMA_N sums. Warp w has rows 16w to 16w + 15. Of each 8 columns, lane l holds four
// sums: columns 2(l % 4) and the next, in row l / 4 and then in that row + 8.
struct Sums {
  float value[TS_MMA_N / 2];

  TS_DEVICE float4 fragment(int group) const {
    return {value[4 * group], value[4 * group + 1], value[4 * group + 2], value[4 * group + 3]};
  }
  TS_DEVICE void set_fragment(int group, float4 four) {
    value[4 * group] = four.x, value[4 * group + 1] = four.y;
    value[4 * group + 2] = four.z, value[4 * group + 3] = four.w;
  }
  // Keeps the compiler from moving uses of the registers across this point, while products write them.
  TS_DEVICE void pin() { asm volatile("" : TS_MMA_SUMS(value)::"memory"); }
  // Assigning {} can become a loop over memory, which takes the sums out of registers.
  TS_DEVICE void fill(float with) {
#pragma unroll
    for (int i = 0; i < TS_MMA_N / 2; ++i) value[i] = with;
    pin();
  }
};

// Describes an operand in shared memory that has 128-byte rows, swizzled in groups of eight.
TS_DEVICE u64 operand_at(u32 address_in_16_bytes) {
  constexpr u64 kGroupStride = u64{1024 / 16} << 32;
  constexpr u64 kSwizzle128 = u64{1} << 62;
  return kSwizzle128 | kGroupStride | address_in_16_bytes;
}

// sums = (keep ? sums : 0) + rows * columns^T, over 32 bytes of K.
TS_DEVICE void mma(Sums& sums, u64 rows, u64 columns, bool keep) {
  asm volatile(TS_MMA_TEXT : TS_MMA_SUMS(sums.value) : "l"(rows), "l"(columns), "r"(static_cast<int>(keep)));
}

TS_DEVICE void mma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
TS_DEVICE void mma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

template <int Pending>
TS_DEVICE void mma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

TS_DEVICE u32 transpose_8x8(u32 pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

// Lanes 0 to 7 give the addresses of the first matrix's rows, and 8 to 15 those of the second's.
template <bool Transpose>
TS_DEVICE void store_two_8x8(u32 row_address, uint2 pairs) {
  if constexpr (Transpose) {
    asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(row_address),
                 "r"(pairs.x), "r"(pairs.y));
  } else {
    asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" ::"r"(row_address), "r"(pairs.x),
                 "r"(pairs.y));
  }
}

}  // namespace tilesweep::ptx
