#include "problem/model_layers.h"

namespace tilesweep {
namespace {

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

TEST_CASE("the vocabulary is padded before it is split") {
  CHECK(layers_text(example_model("llama-3.1-8b", R"({"vocab_size": 50257})"), 4).ends_with(" 12576x4096"));
}

TEST_CASE("each rank has the part that vLLM gives it") {
  const auto defaults = [](const char* type, const char* fields = "") {
    return fmt::format(R"({{"text_config": {{{} "model_type": "{}"}}}})", fields, type);
  };
  CHECK(layers_text(example_model("gpt-oss-120b"), 2) ==
        "2560x2880+ 2880x2048+ 128x2880+ 128*2880x2880 128*2880x1440 100544x2880");
  CHECK(layers_text(example_model("llama-4-scout"), 8) ==
        "896x5120 5120x640 16x5120 16*2048x5120 16*5120x1024 2048x5120 5120x1024 25256x5120");
  CHECK(
      layers_text(example_model("qwen3-next-80b-a3b"), 4) ==
      "3072x2048 16x2048 2048x1024 512x2048 512*256x2048 512*2048x128 256x2048 2048x128 2560x2048 2048x1024 "
      "37984x2048");
  CHECK_THAT(layers_text(defaults("deepseek_v32"), 8), mentions(" 7168x2048 8192x1536 192x7168 "));
  CHECK(layers_text(defaults("kimi_k2"), 8) == layers_text(defaults("deepseek_v3"), 8));
  CHECK(layers_text(defaults("minimax_m1", R"("attn_type_list": [0],)"), 2)
            .starts_with("6144x4096 2048x4096 4096x2048 8x4096 "));
  CHECK(layers_text(defaults("minimax_m3_vl", R"("layer_types": ["indexed_attention"],)"), 8)
            .starts_with("1536x6144 6144x1024 "));
  CHECK(layers_text(defaults("phi"), 2) == "3072x2048+ 2048x1024+ 4096x2048+ 2048x4096+ 25600x2048+");
  CHECK(
      layers_text(defaults("gemma4"), 2) ==
      "2048x2304 2304x1024 9216x2304 2304x4608 256x2304 2304x256 4096x2304 2304x2048 3840x2304 131072x2304");
}

TEST_CASE("the class names an architecture where model_type does not") {
  CHECK(layers_text(
            example_model("qwen3-8b", R"({"model_type": "mine", "architectures": ["Qwen3ForCausalLM"]})")) ==
        layers_text(example_model("qwen3-8b")));
}

TEST_CASE("a model that cannot be read or split gets a message") {
  const auto changed = [](const char* changes) {
    return layers_text(example_model("llama-3.1-8b", changes));
  };
  CHECK_THROWS_WITH(changed(R"({"model_type": "mamba"})"), mentions("unknown architecture 'mamba'") &&
                                                               mentions("tilesweep.tune(model)") &&
                                                               mentions("TILESWEEP_MISS_LOG"));
  CHECK_THROWS_WITH(changed(R"({"num_hidden_layers": 2000000})"), mentions("the limit of 1024"));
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
