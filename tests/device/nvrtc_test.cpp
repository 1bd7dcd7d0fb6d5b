#include "device/cuda/cuda.h"
#include "helpers/testing.h"

TEST_CASE("a kernel may include the CUDA toolkit's headers") {
#if __has_include(<cuda_bf16.h>)
  const tilesweep::Program program{R"(#include <cuda_bf16.h>
#include <cuda_fp16.h>
extern "C" __global__ void convert(const __half* x, __nv_bfloat16* y) { *y = __float2bfloat16(__half2float(*x)); })",
                                   "convert"};
  CHECK_FALSE(tilesweep::open_nvrtc("sm90")->compile(program).empty());
#else
  SKIP_TEST("the CUDA toolkit is not installed");
#endif
}
