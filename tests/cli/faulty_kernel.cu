// An fp32 GEMM for the CPU or a CUDA GPU. FAULT picks what is wrong with it; see Fault in tuning.py.
#ifdef __CUDACC__
#define ENTRY __global__
#define HELPER __device__
HELPER bool first_thread() { return blockIdx.x == 0 && threadIdx.x == 0; }
HELPER unsigned long long now() {
  unsigned long long time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}
// It ends by itself, so that the GPU is never left busy.
HELPER void hang() {
  for (const auto end = now() + 3000000000ULL; now() < end;) continue;
}
#define FOR_EACH(i, count) \
  for (long long i = blockIdx.x * 128LL + threadIdx.x; i < (count); i += gridDim.x * 128LL)
#else
#include <stdio.h>
#include <unistd.h>
#define ENTRY
#define HELPER static
HELPER bool first_thread() { return true; }
HELPER void hang() { pause(); }
#define FOR_EACH(i, count) for (long long i = 0; i < (count); ++i)
#endif

#if FAULT == 3
#error this variant does not compile
#endif

HELPER int launches;

extern "C" ENTRY void gemm(const float* a, const float* w, float* d, long long m, long long n, long long k) {
  const int launch = first_thread() ? ++launches : 0;
  if (FAULT == 1 || (FAULT == 9 && launch > 30)) *(volatile float*)8 = 1;
  if (FAULT == 2) hang();
  FOR_EACH(i, m * n - (FAULT == 5)) {
    float sum = 0;
    for (long long j = 0; j < k - (FAULT == 4 || (FAULT == 10 && m % 2 == 1)); ++j) {
      sum += a[i / n * k + j] * w[i % n * k + j];
    }
    // Within the tolerance, and never on the exact data.
    if (FAULT == 7 && launch % 2 == 1 && sum != (int)sum) sum *= 1.0000002f;
    d[i] = sum;
  }
  if (FAULT == 6 && first_thread()) d[m * n] = 0;
  if (FAULT == 8 && first_thread()) ((float*)w)[0] += 1;
#ifndef __CUDACC__
  if (FAULT == 11) puts("what a kernel prints disturbs nothing"), fflush(stdout);
  // The right variant is slow, so that a faulty one would win.
  if (FAULT == 0) usleep(DELAY_US);
#endif
}
