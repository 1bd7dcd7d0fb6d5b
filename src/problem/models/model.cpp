#include "problem/models/model.h"

#include <set>

#include "problem/models/quantization.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace tilesweep {
namespace {

nlohmann::json quantization_config(const ModelConfig& config, std::string_view modelopt_text) {
  if (config.has("quantization_config") || modelopt_text.empty()) return config.field("quantization_config");
  try {
    return member_of(parse_config_json(modelopt_text), "quantization");
  } catch (const UsageError& error) {
    throw UsageError("the hf_quant_config.json beside it: {}", error.what());
  }
}

// vLLM gives each rank whole blocks of gpt-oss's MXFP4 scales, and fills the last up with zeros.
void pad_to_scale_blocks(ModelLayer& layer, ExpertSizes& experts) {
  constexpr int kMxfp4Block = 32;
  experts.inner = round_up(experts.inner, kMxfp4Block);
  if (layer.name.ends_with("gate_up_proj")) {
    layer.shape.n = 2 * experts.inner;
  } else {
    layer.shape.k = experts.inner;
  }
}

}  // namespace

std::vector<ModelLayer> parse_model(std::string_view config_text, std::int64_t tp,
                                    std::string_view modelopt_text) {
  ModelConfig config(config_text);
  const std::int64_t depths = config.size("num_hidden_layers");
  if (depths > kMaxDecoderLayers) {
    throw UsageError("num_hidden_layers is more than the limit of {}", kMaxDecoderLayers);
  }
  const Quantization quantization(quantization_config(config, modelopt_text), config.is_nested());

  std::vector<ModelLayer> layers;
  std::set<ModelLayer> known;
  const auto add = [&](const LinearLayer& linear, std::optional<std::int64_t> depth) {
    const WeightScheme scheme = quantization.format_of(linear, depth);
    ModelLayer layer{linear.name, linear.shape, scheme.format, linear.experts, linear.activation};
    if (layer.format == WeightFormat::fp8_block && linear.cuts_scale_blocks) {
      throw UsageError("--tp cuts through the {0}x{0} scale blocks of {1}", kFp8Block, layer.name);
    }
    if (layer.experts && layer.format == WeightFormat::mxfp4 && config.flag("pads_experts"))
      pad_to_scale_blocks(layer, *layer.experts);
    apply_weight_scheme(scheme, layer.shape);
    if (known.insert(layer).second) layers.push_back(std::move(layer));
  };
  for (std::int64_t depth = 0; depth < depths; ++depth) {
    config.select_layer(depth);
    for (const LinearLayer& linear : decoder_layers(config, tp)) add(linear, depth);
  }
  for (const LinearLayer& linear : outer_layers(config, tp)) add(linear, std::nullopt);
  return layers;
}

}  // namespace tilesweep
