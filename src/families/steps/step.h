#pragma once

#include "families/call.h"
#include "families/key_fields.h"
#include "kernels/steps/definition.h"

namespace tilesweep::steps {

// What a call computes, apart from its sizes and its dtype. K is the width of the result.
struct Step {
  Kind kind = Kind::rms_norm;
  Scaling scaling = Scaling::none;
  bool residual = false;
  bool fp32_weight = false;
  Activation activation = Activation::none;
  bool interleaved = false;

  // These three agree on where a Call holds each field of the key.
  static KeyFields key_fields(Kind kind);
  static Step read_from(Kind kind, const Call& call);
  void write_to(Call& call) const;

  bool is_norm() const { return kind == Kind::rms_norm; }
  bool is_gated() const { return kind == Kind::gated_activation; }
  bool is_quantized() const { return scaling != Scaling::none; }
  // How many values it must reduce over a whole row, one after the other.
  int row_reductions() const { return (is_norm() ? 1 : 0) + (scaling == Scaling::row ? 1 : 0); }

  std::int64_t input_width(std::int64_t k) const { return is_gated() ? 2 * k : k; }
  std::int64_t scales_in_row(std::int64_t k) const;
  DType weight_dtype(const Call& call) const { return fp32_weight ? DType::fp32 : call.dtype; }
  // For each element of the result, the weight included.
  int bytes_read() const;
  int bytes_written() const { return (is_quantized() ? 1 : 2) + (residual ? 2 : 0); }
};

}  // namespace tilesweep::steps
