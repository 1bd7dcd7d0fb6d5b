#include "problem/model_quantization.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "problem/text.h"
#include "support/error.h"

namespace tilesweep {
namespace {

using nlohmann::json;

// Null where there is none, so that look-ups chain.
const json& member_of(const json& object, const char* key) {
  static const json absent;
  const auto found = object.find(key);
  return found == object.end() ? absent : *found;
}

std::optional<Inputs> fp8_with_blocks(const json& block_size) {
  if (block_size.is_null()) return Inputs::fp8_row_scaled;
  if (block_size == json{kScaleBlock, kScaleBlock}) return Inputs::fp8_block_scaled;
  return std::nullopt;
}

std::optional<Inputs> compressed_tensors_inputs(const json& groups) {
  if (groups.empty()) return Inputs::unscaled;  // Only the KV cache is quantised.
  const auto is_fp8 = [](const json& operand) {
    return member_of(operand, "type") == "float" && member_of(operand, "num_bits") == 8;
  };
  std::set<std::optional<Inputs>> schemes;
  for (const json& group : groups) {
    const json& weights = member_of(group, "weights");
    const bool served = is_fp8(weights) && is_fp8(member_of(group, "input_activations")) &&
                        member_of(weights, "group_size").is_null();
    schemes.insert(served ? fp8_with_blocks(member_of(weights, "block_structure")) : std::nullopt);
  }
  return schemes.size() == 1 ? *schemes.begin() : std::nullopt;
}

// Null for a scheme that no family computes.
std::optional<Inputs> quantized_inputs(const json& config) {
  const json& method = member_of(config, "quant_method");
  if (method == "fp8") return fp8_with_blocks(member_of(config, "weight_block_size"));
  if (method == "fbgemm_fp8" || member_of(config, "quant_algo") == "FP8") return Inputs::fp8_row_scaled;
  if (method == "compressed-tensors") return compressed_tensors_inputs(member_of(config, "config_groups"));
  return std::nullopt;
}

// The modules that stay unquantised. "model.layers.3.mlp.down_proj" is kept as depth 3 of ".mlp.down_proj.",
// and "re:.*self_attn.*" as every depth of ".self_attn.".
class Exemptions {
 public:
  explicit Exemptions(const json& config) {
    for (const char* key : {"modules_to_not_convert", "ignored_layers", "ignore", "exclude_modules"}) {
      for (const json& entry : member_of(config, key)) {
        if (entry.is_string()) add(entry.get_ref<const std::string&>());
      }
    }
  }

  // How many of `depth` decoder layers leave this one unquantised.
  std::int64_t count(const ModelLayer& layer, std::int64_t depth) const {
    std::set<std::string> found;
    for (const auto& [path, depths] : depths_) {
      const auto within = [&part = path](const std::string& module) {
        return ("." + module + ".").find(part) != std::string::npos;
      };
      if (std::ranges::any_of(layer.modules, within)) found.insert(depths.begin(), depths.end());
    }
    return found.contains("") ? depth : std::ssize(found);
  }

 private:
  void add(std::string_view entry) {
    std::string path = ".";
    std::string_view depth;
    for (const std::string_view word : split_at(entry, ".:*^$\\")) {
      if (word.empty() || word == "re" || word == "model" || word == "language_model" || word == "layers")
        continue;
      if (std::isdigit(static_cast<unsigned char>(word.front())) == 0) {
        path.append(word).push_back('.');
      } else if (depth.empty()) {
        depth = word;
      }
    }
    if (path != "." || !depth.empty()) depths_[path].emplace(depth);
  }

  std::map<std::string, std::set<std::string>> depths_;
};

}  // namespace

std::vector<ModelLayer> apply_quantization(const json& config, std::vector<ModelLayer> layers,
                                           std::int64_t depth) {
  if (config.is_null()) return layers;
  const std::optional<Inputs> inputs = quantized_inputs(config);
  const json& method = member_of(config, "quant_method");
  const Exemptions exemptions(config);
  std::vector<ModelLayer> result;
  for (ModelLayer& layer : layers) {
    const std::int64_t exempt =
        layer.shape.inputs == Inputs::unscaled ? depth : exemptions.count(layer, depth);
    if (exempt > 0) result.emplace_back(layer).shape.inputs = Inputs::unscaled;
    if (exempt >= depth) continue;
    if (inputs == Inputs::fp8_block_scaled && !layer.split_width_fits_scale_blocks) {
      throw UsageError("--tp cuts through the {0}x{0} scale blocks of {1}", kScaleBlock,
                       layer.modules.front());
    }
    layer.shape.inputs = inputs.value_or(Inputs::unstated);
    if (!inputs) {
      layer.shape.unservable =
          fmt::format("no family computes this {} quantisation",
                      excerpt(method.is_string() ? method.get<std::string>() : "unnamed"));
    }
    result.push_back(std::move(layer));
  }
  return result;
}

}  // namespace tilesweep
