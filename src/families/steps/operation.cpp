#include "families/steps/operation.h"

#include "families/steps/step_kernel.h"
#include "families/steps/steps.h"

namespace tilesweep::steps {
namespace {

constexpr std::array kSummaries{"residual add and RMS norm, and optionally quantisation",
                                "a gated activation from M x 2K to M x K, and optionally quantisation",
                                "quantisation to FP8 with a given scale"};

Family make_family(const char* name, Kind kind) {
  return {name, std::make_shared<StepOperation>(kind), {make_gpu_kernel(kind), make_cpu_kernel(kind)}};
}

}  // namespace

const std::array<Family, 3>& families() {
  static const std::array all{make_family("RMS_NORM", Kind::rms_norm),
                              make_family("GATED_ACTIVATION", Kind::gated_activation),
                              make_family("QUANT_STATIC", Kind::static_quantization)};
  return all;
}

StepOperation::StepOperation(Kind kind)
    : Operation(
          {.summary = kSummaries.at(static_cast<std::size_t>(kind)),
           .fields = Step::key_fields(kind),
           .fixed_dtype = kind == Kind::static_quantization ? std::optional(DType::fp8) : std::nullopt}),
      kind_(kind),
      reference_(make_reference(kind)) {}

std::vector<Operand> StepOperation::operands(const Call& call) const {
  using enum Operand::Role;
  const Step step = Step::read_from(kind_, call);
  const Extent x{call.m, step.input_width(call.k), call.lda, call.dtype, call.inputs_aligned};
  const Extent y{call.m, call.k, call.ldd, step.is_quantized() ? DType::fp8 : call.dtype,
                 call.output_aligned};
  std::vector<Operand> all{{"X", activation, bind_to<&Operands::a>, x, true},
                           {"Y", output, bind_to<&Operands::d>, y}};
  if (step.is_norm()) {
    const Extent weights{1, call.k, call.k, step.weight_dtype(call), call.inputs_aligned};
    all.push_back({"weight", bias, bind_to<&Operands::w>, weights});
    all.push_back({"squares", scratch, nullptr, Extent::dense(call.m, 1, DType::fp32)});
  }
  if (step.residual) {
    Extent residual{call.m, call.k, call.ldw, call.dtype, call.inputs_aligned};
    all.push_back({"residual", activation, bind_to<&Operands::residual>, residual, true});
    residual.aligned = call.output_aligned;
    all.push_back({"new_residual", output, bind_to<&Operands::new_residual>, residual});
  }
  if (step.scaling == Scaling::tensor) {
    all.push_back({"given_scale", scale, bind_to<&Operands::a_scale>, Extent::dense(1, 1, DType::fp32)});
  } else if (step.is_quantized()) {
    const Extent scales = Extent::dense(call.m, step.scales_in_row(call.k), DType::fp32);
    all.push_back({"scale", output_scale, bind_to<&Operands::d_scale>, scales});
    all.push_back({"peaks", scratch, nullptr, scales});
  }
  return all;
}

void StepOperation::set_dense_strides(Call& call) const {
  call.lda = Step::read_from(kind_, call).input_width(call.k);
  call.ldw = call.ldd = call.k;
}

// A step makes a layer's input. How it quantises depends on the server, and so is left to --set.
std::variant<Shape, std::string> StepOperation::shape_at(const ModelLayer& layer) const {
  const Shape& product = layer.shape;
  const bool follows_norm =
      layer.name.find("qkv") != std::string::npos || layer.name.ends_with("gate_up_proj");
  if (kind_ == Kind::rms_norm && !follows_norm) return "its input is not the residual stream's norm";
  if (kind_ == Kind::gated_activation && !layer.name.ends_with("down_proj"))
    return "its input is not a gated activation";
  if (kind_ == Kind::static_quantization &&
      (product.inputs == Inputs::unscaled || is_four_bit(product.inputs)))
    return "its input is not quantised";
  return Shape{.m = product.m, .k = product.k, .dtype = product.dtype};
}

// Llama 3.1 8B's width, and a narrow one: an attention head's, or an expert's of Qwen3-30B-A3B.
std::vector<Shape> StepOperation::suite() const {
  const bool gated = kind_ == Kind::gated_activation;
  const std::int64_t k = gated ? 14336 : 4096;
  return {{1, 0, k}, {16, 0, k}, {64, 0, k}, {4096, 0, k}, {32768, 0, gated ? 768 : 128}};
}

}  // namespace tilesweep::steps
