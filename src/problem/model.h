#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "problem/shape.h"

namespace tilesweep {

inline constexpr std::size_t kMaxModelConfigBytes = std::size_t{4} << 20;

// One linear layer of a model, as one rank of a tensor-parallel server runs it.
struct ModelLayer {
  // The checkpoint's modules that are fused into it, such as "mlp.gate_proj" and "mlp.up_proj".
  std::vector<std::string> modules;
  // `m` is 0. `dtype` is the checkpoint's, which a server may override. `inputs` is unstated for a layer that
  // is not quantised yet but could be.
  Shape shape;
  bool split_width_fits_scale_blocks = true;
};

// The layers of a Hugging Face config.json. Throws UsageError for an unknown architecture, a missing or bad
// field, or a model that cannot be split over `tp` ranks.
std::vector<ModelLayer> parse_model(std::string_view config_text, std::int64_t tp);

}  // namespace tilesweep
