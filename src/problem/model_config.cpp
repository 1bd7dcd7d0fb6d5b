#include "problem/model_config.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "problem/extents.h"
#include "problem/shape.h"
#include "problem/text.h"
#include "support/error.h"

namespace tilesweep {
namespace {

constexpr int kMaxConfigNesting = 64;

struct Architecture {
  std::string_view model_type;
  std::string_view class_name;
  std::string_view implied = "{}";  // What the model's code assumes of fields that are absent.
  std::string_view nested = "{}";   // A "text_config" also omits the sizes that equal these.
};

constexpr std::string_view kQwen2Implied = R"({"qkv_bias": true})";
constexpr std::string_view kGemma2Implied = R"({"head_dim": 256, "num_key_value_heads": 4})";
constexpr std::string_view kGemma2Nested =
    R"({"hidden_size": 2304, "intermediate_size": 9216, "num_attention_heads": 8, "vocab_size": 256000})";
constexpr std::string_view kGemma3Nested =
    R"({"hidden_size": 2304, "intermediate_size": 9216, "num_attention_heads": 8, "vocab_size": 262208})";

constexpr auto kArchitectures = std::to_array<Architecture>({
    {"llama", "LlamaForCausalLM", "{}",
     R"({"hidden_size": 4096, "intermediate_size": 11008, "num_attention_heads": 32, "vocab_size": 32000})"},
    {"mistral", "MistralForCausalLM", R"({"num_key_value_heads": 8})",
     R"({"hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "vocab_size": 32000})"},
    {"mixtral", "MixtralForCausalLM", R"({"num_key_value_heads": 8, "num_local_experts": 8})"},
    {"qwen2", "Qwen2ForCausalLM", kQwen2Implied},
    {"qwen2_moe", "Qwen2MoeForCausalLM", kQwen2Implied},
    {"qwen2_vl", "Qwen2VLForConditionalGeneration", kQwen2Implied},
    {"qwen2_5_vl", "Qwen2_5_VLForConditionalGeneration", kQwen2Implied},
    {"qwen3", "Qwen3ForCausalLM", R"({"head_dim": 128})"},
    {"qwen3_moe", "Qwen3MoeForCausalLM"},
    {"qwen3_vl", "Qwen3VLForConditionalGeneration", R"({"head_dim": 128})"},
    {"qwen3_vl_moe", "Qwen3VLMoeForConditionalGeneration"},
    {"gemma", "GemmaForCausalLM", R"({"head_dim": 256})"},
    {"gemma2", "Gemma2ForCausalLM", kGemma2Implied, kGemma2Nested},
    {"gemma3", "Gemma3ForCausalLM", kGemma2Implied, kGemma3Nested},
    {"deepseek_v2", "DeepseekV2ForCausalLM", R"({"kv_lora_rank": 512, "q_lora_rank": 1536})"},
    {"deepseek_v3", "DeepseekV3ForCausalLM",
     R"({"kv_lora_rank": 512, "q_lora_rank": 1536, "first_k_dense_replace": 3, "n_shared_experts": 1})"},
});

const Architecture& architecture_of(const nlohmann::json& model_type, const nlohmann::json& classes) {
  const nlohmann::json& named =
      model_type.is_null() && classes.is_array() && !classes.empty() ? classes[0] : model_type;
  if (!named.is_string()) throw UsageError("no model_type: this is not a Hugging Face config.json");
  const auto& name = named.get_ref<const std::string&>();
  std::vector<std::string_view> known;
  for (const Architecture& architecture : kArchitectures) {
    if (name == architecture.model_type || name == fmt::format("{}_text", architecture.model_type) ||
        name == architecture.class_name) {
      return architecture;
    }
    known.push_back(architecture.model_type);
  }
  throw UsageError("unknown architecture {}: give its layers with --nk, or use one of {}", excerpt(name),
                   fmt::join(known, ", "));
}

// Parsing does not recurse, but copying and comparing do.
void check_config_nesting(const nlohmann::json& value, int depth) {
  if (!value.is_structured()) return;
  if (depth > kMaxConfigNesting) throw UsageError("nested deeper than the limit of {}", kMaxConfigNesting);
  for (const nlohmann::json& inner : value) check_config_nesting(inner, depth + 1);
}

nlohmann::json parse_config(std::string_view text) {
  try {
    nlohmann::json config = nlohmann::json::parse(text);
    check_config_nesting(config, 1);
    return config;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    throw UsageError("not JSON: {:.200}", message.substr(message.find(' ') + 1));
  }
}

}  // namespace

ModelConfig::ModelConfig(std::string_view text) : fields_(parse_config(text)) {
  const bool nested = field("text_config").is_object();
  if (nested) {
    nlohmann::json inner = field("text_config");
    for (const char* key : {"model_type", "architectures", "quantization_config", "dtype", "torch_dtype"}) {
      if (inner[key].is_null()) inner[key] = field(key);
    }
    fields_ = std::move(inner);
  }
  const Architecture& architecture = architecture_of(field("model_type"), field("architectures"));
  nlohmann::json completed = nlohmann::json::parse(nested ? architecture.nested : "{}");
  completed.update(nlohmann::json::parse(architecture.implied));
  completed.update(fields_);
  fields_ = std::move(completed);
}

const nlohmann::json& ModelConfig::field(const char* key) const {
  static const nlohmann::json absent;
  const auto found = fields_.find(key);
  return found == fields_.end() ? absent : *found;
}

std::int64_t ModelConfig::size(const char* key) const {
  if (!has(key)) throw UsageError("{} is missing", key);
  return parse_extent(field(key).dump(), key);
}

std::int64_t ModelConfig::count(const char* key, std::int64_t otherwise) const {
  if (!has(key)) return otherwise;
  return field(key) == 0 ? 0 : size(key);
}

bool ModelConfig::flag(const char* key) const {
  if (has(key) && !field(key).is_boolean()) throw UsageError("{} must be true or false", key);
  return field(key) == true;
}

std::optional<DType> ModelConfig::dtype() const {
  const nlohmann::json& name = field(has("dtype") ? "dtype" : "torch_dtype");
  return name.is_string() ? recognise_dtype(name.get<std::string>()) : std::nullopt;
}

}  // namespace tilesweep
