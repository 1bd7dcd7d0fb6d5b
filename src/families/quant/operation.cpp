#include "families/quant/operation.h"

namespace tilesweep::quant {

Quantization::Quantization()
    : Operation({.summary = "quantisation to FP8 or INT8",
                 .fields = KeyFields({{kFieldK},
                                      KeyField::dtype({DType::bf16, DType::fp16, DType::fp32}),
                                      KeyField::option(kFieldGroupSize, {"0", std::to_string(kGroupSize)})}),
                 .fixed_dtype = DType::fp8}) {}

std::vector<Operand> Quantization::operands(const Call& call) const {
  using enum Operand::Role;
  const Extent x{call.m, call.k, call.lda, call.dtype, call.inputs_aligned};
  const Extent scales =
      Extent::dense(call.m, call.group_size == 0 ? 1 : ceil_div(call.k, call.group_size), DType::fp32);
  return {
      {"X", activation, bind_to<&Operands::a>, x, true},
      {"D", output, bind_to<&Operands::d>, {call.m, call.k, call.ldd, call.quantized, call.output_aligned}},
      {"scale", output_scale, bind_to<&Operands::d_scale>, scales, false, {1, call.group_size}},
      {"peaks", scratch, nullptr, scales}};
}

// Shapes and file names have the group size where a product has N, and 1 there for a whole row.
std::vector<ProblemKey::Field> Quantization::fields_of_extents(std::int64_t n, std::int64_t k) const {
  if (n > 1 && n != kGroupSize)
    throw UsageError("N must be 1 or K for a scale per row, or {0} for a scale per 1x{0}", kGroupSize);
  std::vector<ProblemKey::Field> fields{{kFieldK, std::to_string(k)}};
  if (n != 0) fields.push_back({kFieldGroupSize, std::to_string(n == 1 ? 0 : n)});
  return fields;
}

// The activations that enter a layer are quantised to suit its weights.
std::variant<Shape, std::string> Quantization::shape_at(const ModelLayer& layer) const {
  const Shape& product = layer.shape;
  if (product.inputs == Inputs::unscaled || is_four_bit(product.inputs)) return "its input is not quantised";
  const int n = product.inputs == Inputs::fp8_block_scaled ? kGroupSize
                : product.inputs == Inputs::unstated       ? 0
                                                           : 1;
  return Shape{.m = product.m, .n = n, .k = product.k, .dtype = product.dtype};
}

}  // namespace tilesweep::quant
