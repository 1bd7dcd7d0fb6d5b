#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "problem/models/weight_format.h"
#include "problem/shape.h"

namespace tilesweep {

inline constexpr std::size_t kMaxModelConfigBytes = std::size_t{4} << 20;
inline constexpr std::int64_t kMaxDecoderLayers = 1024;

// One linear layer of a model, as one rank of a tensor-parallel server runs it.
struct ModelLayer {
  std::string name;  // Such as "mlp.gate_up_proj".
  Shape shape;       // `m` is 0. `dtype` is the checkpoint's, which a server may override.
  WeightFormat format = WeightFormat::unstated;
  std::optional<ExpertSizes> experts = {};  // If it is one of the experts' two products.
  std::string activation = {};              // If it is a gate-up projection with one that a key can name.

  auto operator<=>(const ModelLayer&) const = default;
};

// The distinct layers of a Hugging Face config.json. One that differs between decoder layers comes out in
// each form. `modelopt_text` is the hf_quant_config.json beside it, if there is one. Throws UsageError for an
// unknown architecture, a missing or bad field, or a model that cannot be split over `tp` ranks.
std::vector<ModelLayer> parse_model(std::string_view config_text, std::int64_t tp,
                                    std::string_view modelopt_text = {});

}  // namespace tilesweep
