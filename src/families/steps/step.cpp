#include "families/steps/step.h"

#include "support/arithmetic.h"

namespace tilesweep::steps {

KeyFields Step::key_fields(Kind kind) {
  std::vector<KeyField> fields{{kFieldK}, KeyField::dtype({DType::bf16, DType::fp16})};
  if (kind != Kind::static_quantization)
    fields.push_back(KeyField::option("quantize", {"none", "row", "block", "tensor"}));
  if (kind == Kind::rms_norm) {
    fields.push_back(KeyField::option("residual", {"false", "true"}));
    fields.push_back(KeyField::option("weight_dtype", {"same", "fp32"}));
  }
  if (kind == Kind::gated_activation) {
    fields.push_back(KeyField::option("layout", {"halves", "interleaved"}));
    fields.push_back(KeyField::option(kFieldActivation, {"silu", "gelu_tanh", "swigluoai"}));
  }
  return KeyFields(std::move(fields));
}

Step Step::read_from(Kind kind, const Call& call) {
  if (kind == Kind::static_quantization) return {kind, Scaling::tensor};
  const auto& own = call.own_fields;
  const auto scaling = static_cast<Scaling>(own[0]);
  if (kind == Kind::rms_norm) return {kind, scaling, own[1] != 0, own[2] != 0};
  return {.kind = kind, .scaling = scaling, .activation = call.activation, .interleaved = own[1] != 0};
}

void Step::write_to(Call& call) const {
  if (is_norm()) call.own_fields = {static_cast<int>(scaling), residual ? 1 : 0, fp32_weight ? 1 : 0};
  if (is_gated()) call.own_fields = {static_cast<int>(scaling), interleaved ? 1 : 0};
  call.activation = activation;
}

std::int64_t Step::scales_in_row(std::int64_t k) const {
  return scaling == Scaling::block ? ceil_div(k, kBlockWidth) : scaling == Scaling::row ? 1 : 0;
}

int Step::bytes_read() const {
  const int weight = fp32_weight ? 4 : 2;
  return (is_gated() || residual ? 4 : 2) + (is_norm() ? weight : 0);
}

}  // namespace tilesweep::steps
