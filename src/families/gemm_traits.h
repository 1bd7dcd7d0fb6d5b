#pragma once

#include <fmt/format.h>

#include <string>

#include "families/call.h"

namespace tilesweep {

// The line that defines TS_GEMM_TRAITS for a GEMM kernel's source: see kernels/common/gemm_traits.h.
inline std::string gemm_traits_macro(const Operation& operation, const Call& call) {
  const char* const half = call.dtype == DType::fp16 ? "Fp16" : "Bf16";
  std::string steps;
  if (operation.scaling == Scaling::row) steps += "epilogue::Scale, ";
  if (call.bias) steps += "epilogue::AddBias, ";
  steps += fmt::format("epilogue::StoreAs<{}>", half);
  return fmt::format("#define TS_GEMM_TRAITS GemmTraits<{}, {}, {}, {}, epilogue::Steps<{}>>\n",
                     operation.scaling == Scaling::none ? half : "Fp8", half,
                     operation.scaling == Scaling::block, operation.grouped, steps);
}

}  // namespace tilesweep
