#include "families/quant/quant.h"

#include "device/kernel_source.h"
#include "families/code_hash.h"
#include "families/quant/quant_kernel.h"
#include "support/arithmetic.h"

namespace tilesweep {
namespace quant {

QuantKernel::QuantKernel(std::string_view source_name) : source_name_(source_name) {}

std::string QuantKernel::hash() const {
  std::call_once(hashed_, [this] { hash_ = code_hash("quant", kernel_source(source_name_)); });
  return hash_;
}

std::optional<std::string> QuantKernel::why_unsupported(const Call& call) const {
  if (call.n != 1 && call.n != kScaleBlock) {
    return fmt::format("N must be 1 or K for a scale per row, or {0} for a scale per 1x{0}", kScaleBlock);
  }
  if (call.k < 1 || call.k > kMaxExtent) return fmt::format("K must be from 1 to {}", kMaxExtent);
  if (call.quantized != DType::fp8 && call.quantized != DType::int8) return "the output must be fp8 or int8";
  if (call.bias) return "a quantisation has no bias";
  return std::nullopt;
}

std::string QuantKernel::source_for(const Call& call, std::string_view macros) const {
  const char* input = call.dtype == DType::bf16 ? "Bf16" : call.dtype == DType::fp16 ? "Fp16" : "float";
  return fmt::format("#define INPUT {}\n#define OUTPUT {}\n{}{}", input,
                     call.quantized == DType::int8 ? "i8" : "Fp8", macros, kernel_source(source_name_));
}

Arguments arguments_for(const Call& call, const Operands& operands) {
  const std::int64_t segment_width = call.n == 1 ? call.k : std::min(call.n, call.k);
  return {.x = operands.a,
          .q = operands.d,
          .scales = operands.d_scale,
          .rows = call.m,
          .x_stride = call.lda,
          .q_stride = call.ldd,
          .row_width = static_cast<u32>(call.k),
          .segment_width = static_cast<u32>(segment_width),
          .segments = static_cast<u32>(ceil_div(call.k, segment_width))};
}

}  // namespace quant

Family quant_rowwise_family() {
  return {std::string(kQuantRowwise),
          {.quantize = true},
          {DType::bf16, DType::fp16, DType::fp32},
          {quant::make_gpu_kernel(), quant::make_cpu_kernel()}};
}

}  // namespace tilesweep
