#include "problem/model.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "helpers/testing.h"
#include "support/files.h"

namespace tilesweep {
namespace {

std::string example_model(const std::string& name, const char* changes = "{}") {
  auto config =
      nlohmann::json::parse(read_file(TILESWEEP_SOURCE_DIR "/examples/models/" + name + ".json", 4096));
  config.update(nlohmann::json::parse(changes));
  return config.dump();
}

// "[groups*]NxK", then "+" for a bias, "r" or "b" for row- or block-scaled FP8, and "!" if it cannot be
// served.
std::string layers_text(const std::string& config, std::int64_t tp = 1) {
  std::vector<std::string> words;
  for (const ModelLayer& layer : parse_model(config, tp)) {
    const Shape& shape = layer.shape;
    words.push_back(fmt::format(
        "{}{}x{}{}{}{}{}", shape.groups ? fmt::format("{}*", *shape.groups) : "", shape.n, shape.k,
        shape.bias == true ? "+" : "", shape.inputs == Inputs::fp8_row_scaled ? "r" : "",
        shape.inputs == Inputs::fp8_block_scaled ? "b" : "", shape.unservable.empty() ? "" : "!"));
  }
  return fmt::format("{}", fmt::join(words, " "));
}

std::string quantized_llama(const std::string& quantization) {
  return layers_text(
      example_model("llama-3.1-8b", ("{\"quantization_config\": " + quantization + "}").c_str()));
}

TEST_CASE("dense models") {
  CHECK(layers_text(example_model("llama-3.1-8b")) ==
        "6144x4096 4096x4096 28672x4096 4096x14336 128256x4096");
  CHECK(layers_text(example_model("llama-3.1-70b"), 8) ==
        "1280x8192 8192x1024 7168x8192 8192x3584 16032x8192");
  CHECK(layers_text(example_model("qwen3-32b")) == "10240x5120 5120x8192 51200x5120 5120x25600 151936x5120");
  CHECK(layers_text(example_model("qwen3-8b", R"({"model_type": "qwen2"})"))
            .starts_with("6144x4096+ 4096x4096 "));
  CHECK(layers_text(example_model("llama-3.1-8b", R"({"head_dim": null, "num_key_value_heads": null})"))
            .starts_with("12288x4096 "));
}

TEST_CASE("KV heads are replicated when there are more ranks") {
  CHECK(layers_text(example_model("llama-3.1-70b"), 16).starts_with("768x8192 8192x512 "));
}

TEST_CASE("a nested text_config takes its architecture's defaults") {
  const std::string gemma = R"({"model_type": "gemma3", "torch_dtype": "float16",
      "text_config": {"model_type": "gemma3_text", "hidden_size": 2560, "intermediate_size": 10240}})";
  CHECK(layers_text(gemma) == "4096x2560 2560x2048 20480x2560 2560x10240 262208x2560");
  CHECK(parse_model(gemma, 1).front().shape.dtype == DType::fp16);
}

TEST_CASE("mixtures of experts") {
  CHECK(layers_text(example_model("qwen3-30b-a3b")) ==
        "5120x2048 2048x4096 128x2048 128*1536x2048 128*2048x768 151936x2048");
  CHECK(layers_text(example_model("llama-3.1-8b", R"({"model_type": "mixtral", "vocab_size": 32000})"), 2) ==
        "3072x4096 4096x2048 8x4096 8*14336x4096 8*4096x7168 16000x4096");
  CHECK_THAT(layers_text(example_model("qwen3-30b-a3b", R"({"mlp_only_layers": [0]})")),
             mentions("12288x2048 2048x6144"));
  CHECK_THAT(layers_text(example_model(
                 "qwen3-30b-a3b", R"({"model_type": "qwen2_moe", "shared_expert_intermediate_size": 5632})")),
             mentions("11264x2048 2048x5632"));
}

TEST_CASE("latent attention") {
  CHECK(
      layers_text(example_model("deepseek-v3"), 8) ==
      "2112x7168b 3072x1536b 4096x512b 7168x2048b 4608x7168b 7168x2304b 256x7168 256*512x7168b 256*7168x256b "
      "512x7168b 7168x256b 16160x7168");
  CHECK(layers_text(example_model("deepseek-v3", R"({"q_lora_rank": null})"))
            .starts_with("24576x7168b 576x7168b 32768x512b "));
}

TEST_CASE("quantization_config decides which layers are FP8") {
  const std::string all = "6144x4096r 4096x4096r 28672x4096r 4096x14336r 128256x4096";
  CHECK(quantized_llama(
            R"({"quant_method": "fp8", "ignored_layers": ["lm_head", "vision_tower.mlp.down_proj"]})") ==
        all);
  CHECK(
      quantized_llama(
          R"({"quant_method": "fbgemm_fp8", "modules_to_not_convert": ["re:.*self_attn.*", "model.layers.0.mlp.down_proj"]})") ==
      "6144x4096 4096x4096 28672x4096r 4096x14336 4096x14336r 128256x4096");
  CHECK(quantized_llama(R"({"quant_method": "compressed-tensors", "config_groups": {"g": {
      "weights": {"type": "float", "num_bits": 8}, "input_activations": {"type": "float", "num_bits": 8}}}})") ==
        all);
  for (
      const char* other :
      {R"({"quant_method": "awq"})", R"({"quant_method": "fp8", "weight_block_size": [64, 64]})",
       R"({"quant_method": "compressed-tensors", "config_groups": {"g": {"weights": {"type": "float", "num_bits": 8}}}})"}) {
    CHECK(quantized_llama(other) == "6144x4096! 4096x4096! 28672x4096! 4096x14336! 128256x4096");
  }
}

TEST_CASE("a model that cannot be read or split gets a message") {
  const auto changed = [](const char* changes) {
    return layers_text(example_model("llama-3.1-8b", changes));
  };
  CHECK_THROWS_WITH(changed(R"({"model_type": "mamba"})"), mentions("unknown architecture 'mamba'"));
  CHECK_THROWS_WITH(changed(R"({"hidden_size": null})"), mentions("hidden_size is missing"));
  CHECK_THROWS_WITH(changed(R"({"vocab_size": -1})"), mentions("vocab_size is '-1'"));
  CHECK_THROWS_WITH(changed(R"({"head_dim": 2000000000})"), mentions("wide"));
  CHECK_THROWS_WITH(layers_text(example_model("llama-3.1-8b"), 3),
                    mentions("--tp 3 does not divide num_attention_heads"));
  CHECK_THROWS_WITH(layers_text(example_model("llama-3.1-8b", R"({"num_attention_heads": 24})"), 12),
                    mentions("num_key_value_heads"));
  CHECK_THROWS_WITH(layers_text(example_model("deepseek-v3"), 32), mentions("scale blocks"));
  CHECK_THROWS_WITH(layers_text("[1]"), mentions("no model_type"));
  CHECK_THROWS_WITH(layers_text("{"), mentions("not JSON"));
  CHECK_THROWS_WITH(layers_text(std::string(50'000, '[') + std::string(50'000, ']')),
                    mentions("nested deeper"));
}

}  // namespace
}  // namespace tilesweep
