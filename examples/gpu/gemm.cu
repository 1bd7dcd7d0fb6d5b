// D = A * W^T in bf16, tiled through shared memory. manifest.json supplies BLOCK_SIZE_M, BLOCK_SIZE_N,
// BLOCK_SIZE_K and THREAD_TILE. Each thread sums THREAD_TILE x THREAD_TILE elements of D.
#include "tilesweep/element.h"

using tilesweep::Bf16;

constexpr int kThreadsX = BLOCK_SIZE_N / THREAD_TILE;
constexpr int kThreadsY = BLOCK_SIZE_M / THREAD_TILE;
// An odd length puts neighbouring rows into different banks.
using SharedRow = float[BLOCK_SIZE_K + 1];

// Copies part of a matrix to shared memory, with zeros past its edges.
template <int Rows>
__device__ void stage(SharedRow* tile, const Bf16* matrix, long long first_row, long long rows,
                      long long first_k, long long k) {
  for (int i = threadIdx.y * kThreadsX + threadIdx.x; i < Rows * BLOCK_SIZE_K; i += kThreadsX * kThreadsY) {
    const long long row = first_row + i / BLOCK_SIZE_K;
    const long long column = first_k + i % BLOCK_SIZE_K;
    tile[i / BLOCK_SIZE_K][i % BLOCK_SIZE_K] =
        row < rows && column < k ? to_float(matrix[row * k + column]) : 0.0f;
  }
}

extern "C" __global__ void __launch_bounds__(kThreadsX* kThreadsY)
    example_gemm(const Bf16* a, const Bf16* w, Bf16* d, long long m, long long n, long long k) {
  extern __shared__ SharedRow tiles[];
  SharedRow* a_tile = tiles;
  SharedRow* w_tile = tiles + BLOCK_SIZE_M;
  const long long first_row = static_cast<long long>(blockIdx.x) * BLOCK_SIZE_M;
  const long long first_column = static_cast<long long>(blockIdx.y) * BLOCK_SIZE_N;

  float sums[THREAD_TILE][THREAD_TILE] = {};
  for (long long first_k = 0; first_k < k; first_k += BLOCK_SIZE_K) {
    stage<BLOCK_SIZE_M>(a_tile, a, first_row, m, first_k, k);
    stage<BLOCK_SIZE_N>(w_tile, w, first_column, n, first_k, k);
    __syncthreads();
    for (int step = 0; step < BLOCK_SIZE_K; ++step) {
      for (int i = 0; i < THREAD_TILE; ++i) {
        for (int j = 0; j < THREAD_TILE; ++j) {
          sums[i][j] += a_tile[i * kThreadsY + threadIdx.y][step] * w_tile[j * kThreadsX + threadIdx.x][step];
        }
      }
    }
    __syncthreads();
  }

  for (int i = 0; i < THREAD_TILE; ++i) {
    for (int j = 0; j < THREAD_TILE; ++j) {
      const long long row = first_row + i * kThreadsY + threadIdx.y;
      const long long column = first_column + j * kThreadsX + threadIdx.x;
      if (row < m && column < n) d[row * n + column] = tilesweep::from_float<Bf16>(sums[i][j]);
    }
  }
}
