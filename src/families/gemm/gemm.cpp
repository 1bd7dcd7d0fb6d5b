#include "families/gemm/gemm.h"

#include "families/cpu/cpu_gemm.h"
#include "families/cublaslt/cublaslt_kernel.h"
#include "families/gemm/operation.h"
#include "families/hopper/hopper_kernel.h"
#include "families/portable/portable_kernel.h"

namespace tilesweep {
namespace {

Family gemm_family(std::string_view name, const GemmFormat& format) {
  const auto hopper = make_hopper_kernel(format);
  Family family{
      std::string(name),
      std::make_shared<GemmOperation>(format, std::vector{DType::bf16, DType::fp16}, Fusion::supported),
      {hopper}};
  if (format == GemmFormat{}) family.spaces.push_back(make_cublaslt_kernel());
  family.spaces.push_back(make_portable_kernel(format, hopper));
  family.spaces.push_back(cpu_gemm_kernel(format));
  return family;
}

}  // namespace

const std::vector<Family>& gemm_families() {
  static const auto families = [] {
    std::vector<Family> all;
    for (const auto& [name, format] : kGemmFormats) all.push_back(gemm_family(name, format));
    return all;
  }();
  return families;
}

std::optional<GemmFormat> gemm_format(const Family& family) {
  for (const auto& [name, format] : kGemmFormats) {
    if (name == family.name) return format;
  }
  return std::nullopt;
}

}  // namespace tilesweep
