#pragma once

#include <nlohmann/json_fwd.hpp>

#include "problem/model.h"

namespace tilesweep {

// Sets the inputs of the layers that a "quantization_config" covers, in a model of `depth` decoder layers.
// One that is quantised at some depths only comes out in both forms.
std::vector<ModelLayer> apply_quantization(const nlohmann::json& config, std::vector<ModelLayer> layers,
                                           std::int64_t depth);

}  // namespace tilesweep
