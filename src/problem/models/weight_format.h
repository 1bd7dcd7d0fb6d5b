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

// Sets the shape's inputs, or says why no family computes it.
void apply_weight_format(WeightFormat format, Shape& shape);

// From the "weights" and "input_activations" of one of compressed-tensors' config_groups.
WeightFormat compressed_tensors_format(const nlohmann::json& group);
// From the "weight" and "input_tensors" of one of Quark's configs.
WeightFormat quark_format(const nlohmann::json& scheme);
// From ModelOpt's quant_algo, or the name of one of compressed-tensors' presets.
WeightFormat named_format(const nlohmann::json& name);
// From a quantization_config that has one scheme for the whole model.
WeightFormat method_format(const nlohmann::json& config);

}  // namespace tilesweep
