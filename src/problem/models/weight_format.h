#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "problem/shape.h"

namespace tilesweep {

// How a checkpoint stores a layer's weights.
enum class WeightFormat : std::uint8_t {
  unstated,  // The checkpoint is not quantised, though a server may quantise the layer as it loads it.
  unquantized,
  fp8_row,  // With FP8 activations, and a scale for each row or one for all.
  fp8_block,
  int4,
  mxfp4,
  nvfp4,
  mixed,  // The modules that are fused into the layer differ.
  other,
};

// A format with its settings, which only INT4 has.
struct WeightScheme {
  // NOLINTNEXTLINE(google-explicit-constructor): most schemes are just a format.
  WeightScheme(WeightFormat kind) : format(kind) {}

  WeightFormat format;
  std::int64_t group_size = 0;  // 0 for a whole row.
  bool zero_points = false;

  auto operator<=>(const WeightScheme&) const = default;
};

// Sets the shape's inputs and the fields that go with them, or says why no family computes it.
void apply_weight_scheme(const WeightScheme& scheme, Shape& shape);

// From the "weights" and "input_activations" of one of compressed-tensors' config_groups.
WeightScheme compressed_tensors_format(const nlohmann::json& group);
// From the "weight" and "input_tensors" of one of Quark's configs.
WeightScheme quark_format(const nlohmann::json& scheme);
// From ModelOpt's quant_algo, or the name of one of compressed-tensors' presets. `settings` may have a
// group_size and has_zero_point.
WeightScheme named_format(const nlohmann::json& name, const nlohmann::json& settings);
// From a quantization_config that has one scheme for the whole model.
WeightScheme method_format(const nlohmann::json& config);

}  // namespace tilesweep
