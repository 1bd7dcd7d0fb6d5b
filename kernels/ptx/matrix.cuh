// Warp-wide moves of 8x8 matrices of 16-bit elements.
#pragma once

#include "kernels/ptx/basics.cuh"

namespace tilesweep::ptx {

TS_INLINE u32 movmatrix_trans(u32 pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

// Lanes 0 to 7 give the addresses of the first matrix's rows, and 8 to 15 those of the second's.
template <bool Transpose>
TS_INLINE void stmatrix_x2(u32 row_address, uint2 pairs) {
  if constexpr (Transpose) {
    asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(row_address),
                 "r"(pairs.x), "r"(pairs.y));
  } else {
    asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" ::"r"(row_address), "r"(pairs.x),
                 "r"(pairs.y));
  }
}

}  // namespace tilesweep::ptx
