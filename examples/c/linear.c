/* One linear layer in bf16. It uses the CPU back end, so that it runs anywhere. On a GPU, pass
 * TILESWEEP_CUDA, device pointers and your stream. */
#include <stdio.h>
#include <string.h>
#include <tilesweep.h>

enum { M = 2, N = 24, K = 128 };

/* A bf16 number is the upper half of a float. This truncates, which is exact for small whole numbers. */
static uint16_t to_bf16(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return (uint16_t)(bits >> 16);
}

int main(void) {
  static uint16_t a[M][K], w[N][K], d[M][N];
  for (int k = 0; k < K; ++k) {
    for (int m = 0; m < M; ++m) a[m][k] = to_bf16((float)(m + 1));
    for (int n = 0; n < N; ++n) w[n][k] = to_bf16((float)n);
  }

  const tilesweep_gemm_args args = {.size = sizeof args,
                                    .backend = TILESWEEP_CPU,
                                    .dtype = TILESWEEP_BF16,
                                    .m = M,
                                    .n = N,
                                    .k = K,
                                    .a = a,
                                    .w = w,
                                    .d = d};
  const char* choice = NULL;
  if (tilesweep_gemm(&args, NULL) != TILESWEEP_OK ||
      tilesweep_explain_gemm(&args, NULL, &choice) != TILESWEEP_OK) {
    fprintf(stderr, "%s\n", tilesweep_last_error());
    return 1;
  }

  int wrong = 0;
  for (int m = 0; m < M; ++m) {
    for (int n = 0; n < N; ++n) wrong += d[m][n] != to_bf16((float)((m + 1) * n * K));
  }
  printf("tilesweep %s got %d of %d results right with\n%s\n", tilesweep_version(), M * N - wrong, M * N,
         choice);
  return wrong != 0;
}
