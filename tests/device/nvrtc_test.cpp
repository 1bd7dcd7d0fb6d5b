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

TEST_CASE("a feature that an early NVRTC lacks is told from its log") {
  const auto needed = [](std::pair<int, int> release, const char* source, const std::string& error) {
    const auto feature = tilesweep::missing_nvrtc_feature(
        release, source, "ptxas application ptx input, line 670; error   : " + error);
    return feature ? 100 * feature->since.first + feature->since.second : 0;
  };
  // These are what NVRTC 12.0 and 12.3 say of the bundled kernels.
  const std::string mma = "Unexpected instruction types specified for 'mma'";
  CHECK(needed({12, 0}, "st.async", "Not a name of any known instruction: 'st.async'") == 1201);
  CHECK(needed({12, 0}, "e4m3", "Feature 'cvt with .e4m3x2/.e5m2x2' requires .target sm_90 or higher") ==
        1201);
  CHECK(needed({12, 3}, "e4m3", mma) == 1204);
  CHECK(needed({12, 4}, "e4m3", mma) == 0);
  CHECK(needed({12, 3}, "a user's own mistake", mma) == 0);
}
