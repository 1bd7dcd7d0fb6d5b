#include "families/cpu/cpu_gemm.h"
#include "families/cublaslt/cublaslt_kernel.h"
#include "families/family.h"
#include "families/hopper/hopper_kernel.h"
#include "families/portable/portable_kernel.h"
#include "families/quant/quant.h"

namespace tilesweep {
namespace {

Family gemm_family(std::string_view name, Scaling scaling, bool grouped) {
  const Operation operation{.scaling = scaling, .grouped = grouped};
  const auto hopper = make_hopper_kernel(operation);
  Family family{std::string(name), operation, {DType::bf16, DType::fp16}, {hopper}};
  if (scaling == Scaling::none && !grouped) family.kernels.push_back(make_cublaslt_kernel());
  family.kernels.push_back(make_portable_kernel(operation, hopper));
  family.kernels.push_back(cpu_gemm_kernel(operation));
  return family;
}

}  // namespace

const std::vector<Family>& bundled_families() {
  static const std::vector<Family> families{
      gemm_family(kGemmA16W16, Scaling::none, false),
      gemm_family(kGemmA8W8, Scaling::row, false),
      gemm_family(kGemmA8W8Blockscale, Scaling::block, false),
      gemm_family(kGroupedGemmA16W16, Scaling::none, true),
      gemm_family(kGroupedGemmA8W8Blockscale, Scaling::block, true),
      quant_rowwise_family(),
  };
  return families;
}

}  // namespace tilesweep
