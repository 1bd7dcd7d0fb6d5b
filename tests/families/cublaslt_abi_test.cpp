#include "families/cublaslt/api.h"
#include "helpers/testing.h"

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>
#endif

#if CUBLAS_VER_MAJOR >= 13
#include "helpers/same_abi.h"

namespace tilesweep::cublaslt {

TEST_CASE("our declarations of cuBLASLt match NVIDIA's header") {
#define CHECK_SIGNATURE(member, symbol, parameters) CHECK(same_abi(Api().member, decltype(&symbol){}));
  TILESWEEP_CUBLASLT_FUNCTIONS(CHECK_SIGNATURE)
#undef CHECK_SIGNATURE

  CHECK(sizeof(Heuristic) == sizeof(cublasLtMatmulHeuristicResult_t));
  const std::vector<std::pair<int, int>> constants{
      {kFloat, CUDA_R_32F},
      {kHalf, CUDA_R_16F},
      {kBfloat, CUDA_R_16BF},
      {kE4m3, CUDA_R_8F_E4M3},
      {kComputeFloat, CUBLAS_COMPUTE_32F},
      {kTranspose, CUBLAS_OP_T},
      {kEpilogueBias, CUBLASLT_EPILOGUE_BIAS},
      {kAttributeTransposeA, CUBLASLT_MATMUL_DESC_TRANSA},
      {kAttributeEpilogue, CUBLASLT_MATMUL_DESC_EPILOGUE},
      {kAttributeBias, CUBLASLT_MATMUL_DESC_BIAS_POINTER},
      {kAttributeScaleA, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER},
      {kAttributeScaleB, CUBLASLT_MATMUL_DESC_B_SCALE_POINTER},
      {kAttributeScaleModeA, CUBLASLT_MATMUL_DESC_A_SCALE_MODE},
      {kAttributeScaleModeB, CUBLASLT_MATMUL_DESC_B_SCALE_MODE},
      {kPreferenceWorkspace, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES},
      {kPreferenceReductions, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK},
      {kPreferenceAlignments[0], CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES},
      {kPreferenceAlignments[1], CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES},
      {kPreferenceAlignments[2], CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES},
      {kPreferenceAlignments[3], CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES},
      {kReduceInComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
      {kScaleScalar, CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F},
      {kScalePerRow, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F},
      {kScalePer128, CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F},
      {kScalePer128x128, CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F}};
  for (const auto& [ours, theirs] : constants) CHECK(ours == theirs);
}

}  // namespace tilesweep::cublaslt
#else
TEST_CASE("our declarations of cuBLASLt match NVIDIA's header") {
  SKIP_TEST("cublasLt.h of CUDA 13 is not installed");
}
#endif
