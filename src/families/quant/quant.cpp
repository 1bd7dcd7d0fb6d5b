#include "families/quant/quant.h"

#include "device/kernel_source.h"
#include "families/code_hash.h"
#include "families/quant/operation.h"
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
  if (call.k < 1 || call.k > kMaxExtent) return fmt::format("K must be from 1 to {}", kMaxExtent);
  if (call.quantized != DType::fp8 && call.quantized != DType::int8) return "the output must be fp8 or int8";

  return std::nullopt;
}

std::string QuantKernel::source_for(const Call& call, std::string_view macros) const {
  return fmt::format("#define INPUT {}\n#define OUTPUT {}\n{}{}", element_type(call.dtype),
                     element_type(call.quantized), macros, kernel_source(source_name_));
}

Arguments arguments_for(const Call& call, const Operands& operands) {
  const std::int64_t segment_width =
      call.group_size == 0 ? call.k : std::min<std::int64_t>(call.group_size, call.k);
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

const Family& quant_rowwise_family() {
  static const Family family{std::string(kQuantRowwise),
                             std::make_shared<quant::Quantization>(),
                             {quant::make_gpu_kernel(), quant::make_cpu_kernel()}};
  return family;
}

}  // namespace tilesweep
