#include "problem/model_layers.h"

namespace tilesweep {
namespace {

using nlohmann::json;

const json kFp8Group = json::parse(
    R"({"weights": {"type": "float", "num_bits": 8}, "input_activations": {"type": "float", "num_bits": 8}})");
const json kFp4Group = json::parse(R"({"weights": {"type": "float", "num_bits": 4, "group_size": 16}})");

// A letter for each layer: - unquantised, r and b FP8, i INT4, x MXFP4, n NVFP4, m mixed, o another format.
std::string formats_of(const json& quantization, const std::string& model = "llama-3.1-8b") {
  std::string letters;
  for (const ModelLayer& layer :
       parse_model(example_model(model, json{{"quantization_config", quantization}}.dump()), 1)) {
    letters += "?-rbixnmo"[static_cast<int>(layer.format)];
  }
  return letters;
}

json targeting(json group, const std::vector<std::string>& targets) {
  group["targets"] = targets;
  return group;
}

json compressed(const std::vector<json>& groups, const std::vector<std::string>& ignore = {}) {
  json config{{"quant_method", "compressed-tensors"}, {"ignore", ignore}};
  for (std::size_t i = 0; i < groups.size(); ++i)
    config["config_groups"][fmt::format("group_{}", i)] = groups[i];
  return config;
}

json fp8_except(const std::vector<std::string>& modules) {
  return {{"quant_method", "fp8"}, {"modules_to_not_convert", modules}};
}

TEST_CASE("each maker's quantization_config tells the format") {
  const auto [config, expected] = GENERATE(table<std::string, std::string>({
      {R"({"quant_method": "fbgemm_fp8"})", "rrrr-"},
      {R"({"quant_method": "fp8", "weight_block_size": [128, 128]})", "bbbb-"},
      {R"({"quant_method": "fp8", "weight_block_size": [64, 64]})", "oooo-"},
      {R"({"quant_method": "awq", "bits": 4})", "iiii-"},
      {R"({"quant_method": "gptq", "bits": 4, "dynamic": {"-:.*attn.*": {}}})", "--ii-"},
      {R"({"quant_method": "gptq", "bits": 8})", "oooo-"},
      {R"({"quant_method": "modelopt", "quant_algo": "NVFP4", "ignore": ["*self_attn*"]})", "--nn-"},
      {R"({"quant_algo": "MIXED_PRECISION", "quantized_layers": {"model.layers.0.mlp.down_proj": {"quant_algo": "FP8"}}})",
       "---r--"},
      {R"({"quant_method": "quark", "exclude": ["*.o_proj"],
           "global_quant_config": {"weight": {"dtype": "fp4", "group_size": 32}},
           "layer_quant_config": {"*self_attn*": {"weight": {"dtype": "fp8_e4m3"},
                                                  "input_tensors": {"dtype": "fp8_e4m3"}}}})",
       "r-xx-"},
      {R"({"quant_method": "compressed-tensors", "config_groups": {"g": {"weights": {"type": "float", "num_bits": 8}}}})",
       "oooo-"},
      {R"({"quant_method": "compressed-tensors", "kv_cache_scheme": {}})", "-----"},
  }));
  CHECK(formats_of(json::parse(config)) == expected);
}

TEST_CASE("only the experts of gpt-oss have 4-bit weights") {
  const std::vector<ModelLayer> layers = parse_model(example_model("gpt-oss-120b"), 1);
  CHECK(layers.at(0).shape.inputs == Inputs::unscaled);
  CHECK(layers.at(3).shape.inputs == Inputs::mxfp4);
  CHECK(layers.at(3).shape.unservable.empty());
}

TEST_CASE("INT4 layers have their checkpoint's group size and zero points") {
  const auto [config, expected] = GENERATE(table<std::string, std::string>({
      {R"({"quant_method": "awq", "bits": 4})", " group_size=128 zero_points=true"},
      {R"({"quant_method": "awq", "bits": 4, "group_size": 64, "zero_point": false})",
       " group_size=64 zero_points=false"},
      {R"({"quant_method": "gptq", "bits": 4, "group_size": -1})", " group_size=K zero_points=false"},
      {R"({"quant_method": "gptq", "bits": 4, "group_size": 32, "sym": false})",
       " group_size=32 zero_points=true"},
      {R"({"quant_method": "gptq", "bits": 4, "group_size": 256})",
       "no family takes INT4 weights in groups of 256"},
      {R"({"quant_method": "gptq", "bits": 4, "group_size": "128"})", "no family computes its quantisation"},
      {R"({"quant_method": "compressed-tensors", "config_groups": {"W4A16_ASYM": ["Linear"]}})",
       " group_size=128 zero_points=true"},
      {R"({"quant_method": "compressed-tensors", "config_groups": {"g": {"weights":
           {"type": "int", "num_bits": 4, "strategy": "channel", "symmetric": false}}}})",
       " group_size=K zero_points=true"},
  }));
  const json changes{{"quantization_config", json::parse(config)}};
  const Shape shape = parse_model(example_model("llama-3.1-8b", changes.dump()), 1).at(0).shape;
  CHECK(shape.family + shape.unservable == expected);
}

TEST_CASE("compressed-tensors quantises what its targets name") {
  CHECK(formats_of(compressed({targeting(kFp8Group, {"Linear"})})) == "rrrr-");
  CHECK(formats_of(compressed({targeting(kFp8Group, {"re:.*(up|gate|o)_proj$"})})) == "-rr--");
  CHECK(formats_of(compressed({targeting(kFp8Group, {"Linear", "lm_head"})})) == "rrrrr");
  CHECK(formats_of(compressed({targeting(kFp8Group, {"re:mlp"})})) == "-----");
  CHECK(formats_of(compressed({targeting(kFp4Group, {"Linear"}), targeting(kFp8Group, {"re:.*attn"})})) ==
        "rrnn-");
  CHECK(formats_of(compressed({targeting(kFp4Group, {"re:.*proj"}),
                               targeting(kFp8Group, {"model.layers.0.mlp.down_proj"})})) == "nnnrn-");
  CHECK(formats_of(compressed({targeting(kFp8Group, {R"(re:.*experts\.\d+\.)"})}), "qwen3-30b-a3b") ==
        "---rr-");
}

TEST_CASE("ignored modules follow Python's regular expressions") {
  const auto ignoring = [](const std::string& entry) { return formats_of(compressed({kFp8Group}, {entry})); };
  CHECK(ignoring(R"(re:.*\.[qkv]_proj$)") == "-rrr-");
  CHECK(ignoring("re:(?!.*mlp)") == "--rr-");
  CHECK(ignoring(R"(re:model\.layers\.([0-9]|[12]\d|3[01])\.mlp)") == "rr---");
  CHECK(ignoring(R"(re:model\.layers\.3[1-9]\.mlp)") == "rrrr---");
  CHECK(ignoring(R"(re:model\.layers\.3[2-9]\.mlp)") == "rrrr-");
  CHECK(ignoring("re:.*q_proj") == "mrrr-");
  CHECK_THROWS_WITH(ignoring("re:(mlp"), mentions("'(mlp' fails: missing closing parenthesis"));
  CHECK_THROWS_WITH(ignoring(R"(re:(.*)*(.*)*\1\d\d\d)"), mentions("limit exceeded"));
  CHECK_THROWS_WITH(ignoring("re:" + std::string(100'000, '(')), mentions("too deeply nested"));
}

TEST_CASE("other makers exempt whole parts of names") {
  CHECK(formats_of(fp8_except({"lm_head", "vision_tower.mlp.down_proj", "mlp.gate", "proj"})) == "rrrr-");
  CHECK(formats_of(fp8_except({"self_attn"})) == "--rr-");
  CHECK(formats_of(fp8_except({"model.layers.*.self_attn"})) == "--rr-");
  CHECK(formats_of(fp8_except({".*down_proj.*"})) == "rrr--");
  CHECK(formats_of(fp8_except({R"(model.layers.\d+.mlp)"})) == "rr---");
  CHECK(formats_of(fp8_except({"model.layers.0.mlp.down_proj"})) == "rrr-r-");
  std::vector<std::string> all_but_last;
  for (int depth = 0; depth < 31; ++depth) all_but_last.push_back(fmt::format("model.layers.{}.*", depth));
  CHECK(formats_of(fp8_except(all_but_last)) == "----rrrr-");
}

TEST_CASE("a layer is exempt if it is so at every depth that has it") {
  json config = fp8_except({"model.layers.0.mlp", "model.layers.1.mlp", "model.layers.2.mlp"});
  CHECK(formats_of(config, "deepseek-v3") == "rrrr---rrrr-");
}

TEST_CASE("a nested language model is found under each path that transformers has used") {
  for (const std::string path : {"model", "model.language_model", "language_model.model"}) {
    CHECK(formats_of(compressed({kFp8Group}, {"re:" + path + R"(\.layers\.\d+\.self_attn)"}),
                     "llama-4-scout") == "---rrrr-");
  }
}

}  // namespace
}  // namespace tilesweep
