// D = A * W^T in FP32. manifest.json supplies BLOCK_SIZE_N, ROWS and LANES.

// `Rows` rows of A times one row of W. LANES separate sums for each let the compiler use vectors.
template <int Rows>
static void dot_rows(const float* a, const float* w, float* d, long long n, long long k) {
  float partial[Rows][LANES] = {};
  const long long whole = k - k % LANES;
  for (long long i = 0; i < whole; i += LANES) {
    for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 1
      for (int lane = 0; lane < LANES; ++lane) partial[row][lane] += a[row * k + i + lane] * w[i + lane];
    }
  }
  for (int row = 0; row < Rows; ++row) {
    float sum = 0;
    for (int lane = 0; lane < LANES; ++lane) sum += partial[row][lane];
    for (long long i = whole; i < k; ++i) sum += a[row * k + i] * w[i];
    d[row * n] = sum;
  }
}

extern "C" void example_gemm(const float* a, const float* w, float* d, long long m, long long n,
                             long long k) {
  // A block of W stays in cache while all of A passes it.
  for (long long first = 0; first < n; first += BLOCK_SIZE_N) {
    const long long end = first + BLOCK_SIZE_N < n ? first + BLOCK_SIZE_N : n;
    long long row = 0;
    for (; row + ROWS <= m; row += ROWS) {
      for (long long j = first; j < end; ++j) dot_rows<ROWS>(a + row * k, w + j * k, d + row * n + j, n, k);
    }
    for (; row < m; ++row) {
      for (long long j = first; j < end; ++j) dot_rows<1>(a + row * k, w + j * k, d + row * n + j, n, k);
    }
  }
}
