// What the host hands to each thread of the CPU GEMM. Both sides compile this file.
#pragma once

#include "kernels/common/element.h"

namespace tilesweep::cpu {

struct GemmArguments {
  const void* a;
  const void* w;
  void* d;
  const void* bias;
  const float* a_scale;
  const float* w_scale;
  const i32* offsets;
  const i32* a_rows;
  i64 m, n, k, groups;
  i64 lda, ldw, ldd;
  i64 a_scale_stride, w_scale_stride;  // For row scales: 1, or 0 where one serves a matrix.
  i64* next_block;                     // Starts at 0. The threads claim blocks of D from it.
};

// A cache line of padding keeps packed rows from falling into the same cache sets.
constexpr int packed_stride(int block_k) { return block_k + 16; }

// Each thread's scratch memory: the packed blocks of A and W, and the accumulators of a block of D.
constexpr int scratch_floats(int block_m, int block_n, int block_k) {
  return (block_m + block_n) * packed_stride(block_k) + block_m * block_n;
}

}  // namespace tilesweep::cpu
