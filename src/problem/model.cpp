// Layers are fused and split as vLLM does it: a projection into heads or into the MLP is split along N, the
// one back out along K, and routers and latent down-projections are whole on every rank.
#include "problem/model.h"

#include <algorithm>

#include "problem/model_config.h"
#include "problem/model_quantization.h"
#include "support/arithmetic.h"
#include "support/error.h"

namespace tilesweep {
namespace {

class LayerList {
 public:
  LayerList(const ModelConfig& config, std::int64_t tp)
      : config_(config), tp_(tp), hidden_(config.size("hidden_size")) {}

  void add_attention() {
    const std::int64_t heads = share("num_attention_heads");
    const std::int64_t head_dim =
        config_.has("head_dim") ? config_.size("head_dim") : hidden_ / config_.size("num_attention_heads");
    const bool bias = config_.flag("attention_bias");
    add({"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.qkv_proj"},
        width(heads + 2 * kv_heads(), head_dim), hidden_, bias || config_.flag("qkv_bias"));
    add({"self_attn.o_proj"}, hidden_, width(heads, head_dim), bias);
  }

  void add_latent_attention() {
    const std::int64_t heads = share("num_attention_heads");
    const std::int64_t nope = config_.size("qk_nope_head_dim");
    const std::int64_t rope = config_.size("qk_rope_head_dim");
    const std::int64_t value = config_.size("v_head_dim");
    const std::int64_t kv_rank = config_.size("kv_lora_rank");
    const bool bias = config_.flag("attention_bias");
    if (const std::int64_t q_rank = config_.count("q_lora_rank"); q_rank > 0) {
      add({"self_attn.q_a_proj", "self_attn.kv_a_proj_with_mqa"}, width(1, q_rank + kv_rank + rope), hidden_,
          bias);
      add({"self_attn.q_b_proj"}, width(heads, nope + rope), q_rank, false);
    } else {
      add({"self_attn.q_proj"}, width(heads, nope + rope), hidden_, false);
      add({"self_attn.kv_a_proj_with_mqa"}, width(1, kv_rank + rope), hidden_, bias);
    }
    add({"self_attn.kv_b_proj"}, width(heads, nope + value), kv_rank, false);
    add({"self_attn.o_proj"}, hidden_, width(heads, value), bias);
  }

  void add_mlp(const std::string& path, const char* size_key, std::int64_t copies = 1,
               std::optional<std::int64_t> groups = {}) {
    const std::int64_t inner = share(size_key, copies);
    const bool bias = !groups && config_.flag("mlp_bias");
    const auto describe = [&](ModelLayer& layer) {
      layer.shape.groups = groups;
      layer.split_width_fits_scale_blocks = tp_ == 1 || inner % kScaleBlock == 0;
    };
    describe(add({path + ".gate_proj", path + ".up_proj", path + ".gate_up_proj"}, width(2, inner), hidden_,
                 bias));
    describe(add({path + ".down_proj"}, hidden_, inner, bias));
  }

  void add_experts(std::int64_t experts) {
    add({"mlp.gate"}, experts, hidden_, false).shape.inputs = Inputs::unscaled;
    const char* size_key =
        config_.has("moe_intermediate_size") ? "moe_intermediate_size" : "intermediate_size";
    add_mlp("mlp.experts", size_key, 1, experts);
    if (const std::int64_t shared = config_.count("n_shared_experts"); shared > 0) {
      add_mlp("mlp.shared_experts", size_key, shared);
    }
    if (config_.count("shared_expert_intermediate_size") > 0) {
      add_mlp("mlp.shared_expert", "shared_expert_intermediate_size");
    }
  }

  // Servers pad a vocabulary that the ranks do not divide.
  void add_head() {
    add({"lm_head"}, ceil_div(config_.size("vocab_size"), tp_), hidden_, false).shape.inputs =
        Inputs::unscaled;
  }

  std::vector<ModelLayer> take() { return std::move(layers_); }

 private:
  static std::int64_t width(std::int64_t count, std::int64_t each) {
    if (each < 1 || count > kMaxExtent / each) {
      throw UsageError("a layer is {} x {} wide, which is not from 1 to {}", count, each, kMaxExtent);
    }
    return count * each;
  }

  // One rank's part of a size.
  std::int64_t share(const char* key, std::int64_t copies = 1) const {
    const std::int64_t whole = width(copies, config_.size(key));
    if (whole % tp_ != 0) throw UsageError("--tp {} does not divide {}, which is {}", tp_, key, whole);
    return whole / tp_;
  }

  // With more ranks than KV heads, each rank holds a copy of one.
  std::int64_t kv_heads() const {
    const char* key = config_.has("num_key_value_heads") ? "num_key_value_heads" : "num_attention_heads";
    return tp_ % config_.size(key) == 0 ? 1 : share(key);
  }

  ModelLayer& add(std::vector<std::string> modules, std::int64_t n, std::int64_t k, bool bias) {
    Shape shape{.n = n, .k = k, .dtype = config_.dtype()};
    if (bias) shape.bias = true;
    layers_.push_back({std::move(modules), std::move(shape)});
    return layers_.back();
  }

  const ModelConfig& config_;
  std::int64_t tp_;
  std::int64_t hidden_;
  std::vector<ModelLayer> layers_;
};

std::int64_t routed_experts(const ModelConfig& config) {
  return std::max(
      {config.count("num_local_experts"), config.count("num_experts"), config.count("n_routed_experts")});
}

// Whether some decoder layers of a mixture of experts have a plain MLP.
bool has_dense_layers(const ModelConfig& config) {
  return config.count("first_k_dense_replace") > 0 || config.count("moe_layer_freq") > 1 ||
         config.count("decoder_sparse_step") > 1 || !config.field("mlp_only_layers").empty();
}

}  // namespace

std::vector<ModelLayer> parse_model(std::string_view config_text, std::int64_t tp) {
  const ModelConfig config(config_text);
  LayerList layers(config, tp);
  if (config.has("kv_lora_rank")) {
    layers.add_latent_attention();
  } else {
    layers.add_attention();
  }
  const std::int64_t experts = routed_experts(config);
  if (experts == 0 || has_dense_layers(config)) layers.add_mlp("mlp", "intermediate_size");
  if (experts > 0) layers.add_experts(experts);
  layers.add_head();
  const std::int64_t depth = config.has("num_hidden_layers") ? config.size("num_hidden_layers") : kMaxExtent;
  return apply_quantization(config.field("quantization_config"), layers.take(), depth);
}

}  // namespace tilesweep
