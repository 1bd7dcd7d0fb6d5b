#include "problem/models/layers.h"

#include <algorithm>
#include <numeric>

#include "support/arithmetic.h"
#include "support/error.h"

namespace tilesweep {
namespace {

using Names = std::vector<std::string>;
using Role = LinearLayer::Role;

constexpr std::int64_t kVocabularyPadding = 64;

std::int64_t width(std::int64_t count, std::int64_t each) {
  if (each < 1 || count > kMaxExtent / each) {
    throw UsageError("a layer is {} x {} wide, which is not from 1 to {}", count, each, kMaxExtent);
  }
  return count * each;
}

std::string child_of(const std::string& parent, const std::string& name) {
  return parent.empty() ? name : parent + '.' + name;
}

bool has_full_attention(const ModelConfig& config) {
  if (const auto& type = config.entry("attn_type_list"); !type.is_null()) return type != 0;
  if (const auto& type = config.entry("layer_types"); !type.is_null()) return type == "full_attention";
  return (config.layer() + 1) % config.size("full_attention_interval") == 0;
}

// Each maker has its own way to say which decoder layers have experts.
bool has_experts(const ModelConfig& config) {
  if (config.count("num_local_experts") == 0) return false;
  if (config.has("enable_moe_block")) return config.flag("enable_moe_block");
  if (const auto& type = config.entry("mlp_layer_types"); !type.is_null()) return type == "sparse";
  if (const auto& sparse = config.entry("moe_layer_freq"); !sparse.is_null()) return sparse != 0;
  if (config.has("moe_layers")) return config.lists_layer("moe_layers");
  const auto divides = [&](const char* key, std::int64_t value) {
    return config.count(key, 1) > 0 && value % config.count(key, 1) == 0;
  };
  return config.layer() >= config.count("first_k_dense_replace") &&
         divides("moe_layer_freq", config.layer()) && divides("decoder_sparse_step", config.layer() + 1) &&
         !config.lists_layer("mlp_only_layers");
}

// The MLP's gated activation as a key names it, or nothing if no product can apply it.
std::string gated_activation(const ModelConfig& config) {
  if (!config.flag("gated_mlp")) return {};
  const nlohmann::json name = config.has("hidden_act") ? config.field("hidden_act") : nlohmann::json("silu");
  const auto is_usual = [&](const char* key, double value) {
    return !config.has(key) || config.field(key) == value;
  };
  if (name == "swigluoai")
    return is_usual("swiglu_limit", 7) && is_usual("swiglu_alpha", 1.702) ? "swigluoai" : "";
  if (name == "silu" || name == "swish") return "silu";
  return name == "gelu_pytorch_tanh" || name == "gelu_new" ? "gelu_tanh" : "";
}

class LayerList {
 public:
  LayerList(const ModelConfig& config, std::int64_t tp)
      : config_(config), tp_(tp), hidden_(config.size("hidden_size")) {}

  void add_attention() {
    parent_ = "self_attn";
    if (config_.has("kv_lora_rank")) return add_latent_attention();
    if (!config_.has("linear_attention") || has_full_attention(config_)) return add_softmax_attention();
    if (config_.field("linear_attention") == "lightning") return add_lightning_attention();
    add_gated_delta_net();
  }

  void add_feed_forward() {
    const bool sparse = has_experts(config_);
    // Gemma 4 runs its experts beside the MLP, and may widen that where it shares keys and values.
    if (!sparse || config_.has("enable_moe_block")) {
      parent_ = name("mlp");
      add_mlp(share("dense_size", config_.flag("use_double_wide_mlp") && shares_kv() ? 2 : 1));
    }
    if (sparse) add_experts();
    if (const std::int64_t inputs = config_.count("hidden_size_per_layer_input"); inputs > 0) {
      parent_.clear();
      add("per_layer_input_gate", inputs, hidden_);
      add("per_layer_projection", hidden_, inputs);
    }
  }

  void add_outer() {
    if (config_.count("hidden_size_per_layer_input") > 0) {
      add_split_n("per_layer_model_projection", {},
                  {share("hidden_size_per_layer_input", config_.size("num_hidden_layers"))}, hidden_);
    }
    const std::int64_t padded = round_up(config_.size("vocab_size"), kVocabularyPadding);
    add("lm_head", ceil_div(padded, tp_), hidden_, config_.flag("lm_head_bias")).role = Role::head;
  }

  std::vector<LinearLayer> take() { return std::move(layers_); }

 private:
  void add_softmax_attention() {
    // Gemma 4's global attention, which its last layer always has, takes other sizes than its sliding one.
    // Newer files list them in per_layer_config.
    const bool global =
        config_.flag("global_attention") && (has_full_attention(config_) || layers_after() == 0);
    const bool own_sizes = global && !config_.has("per_layer_config");
    const bool keys_are_values = global && config_.flag("attention_k_eq_v");
    const bool own_kv = own_sizes && keys_are_values && config_.has("num_global_key_value_heads");
    const std::int64_t dim = own_sizes ? config_.size("global_head_dim") : head_dim();
    const std::int64_t inner = width(share("num_attention_heads"), dim);
    const std::int64_t kv = width(heads_or_copy(own_kv ? "num_global_key_value_heads" : kv_heads_key()), dim);

    std::vector<std::int64_t> parts{width(config_.flag("attn_output_gate") ? 2 : 1, inner), kv, kv};
    Names modules = config_.names("qkv");
    if (keys_are_values) modules.pop_back();  // There is no v_proj, and vLLM loads k_proj twice.
    if (shares_kv()) {
      parts.resize(1);
      modules.resize(1);
    }
    if (config_.entry("layer_types") == "indexed_attention" || config_.entry("sparse_attention_freq") == 1) {
      const std::int64_t index_dim = config_.size("index_head_dim");
      parts.insert(parts.end(), {width(heads_or_copy("index_n_heads"), index_dim), index_dim});
      modules.insert(modules.end(), {"index_q_proj", "index_k_proj"});
    }
    add_split_n("qkv_proj", modules, parts, hidden_, config_.flag("qkv_bias"));
    add_split_k(name("o"), inner, config_.flag("o_bias"));
  }

  void add_latent_attention() {
    const std::int64_t heads = share("num_attention_heads");
    const std::int64_t nope = config_.size("qk_nope_head_dim");
    const std::int64_t rope = config_.size("qk_rope_head_dim");
    const std::int64_t value = config_.size("v_head_dim");
    const std::int64_t kv_rank = config_.size("kv_lora_rank");
    const std::int64_t q_rank = config_.count("q_lora_rank");
    const bool bias = config_.flag("attention_bias");
    if (q_rank > 0) {
      add("fused_qkv_a_proj", q_rank + kv_rank + rope, hidden_, bias, {"q_a_proj", "kv_a_proj_with_mqa"});
      add_split_n("q_b_proj", {}, {width(heads, nope + rope)}, q_rank);
    } else {
      add_split_n("q_proj", {}, {width(heads, nope + rope)}, hidden_);
      add("kv_a_proj_with_mqa", kv_rank + rope, hidden_, bias);
    }
    add_split_n("kv_b_proj", {}, {width(heads, nope + value)}, kv_rank);
    add_split_k("o_proj", width(heads, value), bias);
    if (config_.has("index_n_heads") && config_.entry("indexer_types") != "shared") add_indexer();
  }

  // DeepSeek's sparse attention. vLLM turns `wk` back to 16 bits, so as to fuse it with `weights_proj`.
  void add_indexer() {
    const std::int64_t heads = config_.size("index_n_heads");
    const std::int64_t dim = config_.size("index_head_dim");
    parent_ = "self_attn.indexer";
    add("wq_b", width(heads, dim), config_.size("q_lora_rank"));
    add("wk_weights_proj", dim + heads, hidden_).role = Role::unquantized;
  }

  void add_lightning_attention() {
    const std::int64_t inner = width(share("num_attention_heads"), head_dim());
    add_split_n("qkv_proj", {}, {width(3, inner)}, hidden_);
    add_split_n("output_gate", {}, {inner}, hidden_);
    add_split_k("out_proj", inner);
  }

  void add_gated_delta_net() {
    const std::int64_t heads = share("linear_num_value_heads");
    const std::int64_t key = width(share("linear_num_key_heads"), config_.size("linear_key_head_dim"));
    const std::int64_t value = width(heads, config_.size("linear_value_head_dim"));
    parent_ = "linear_attn";
    add_split_n("in_proj_qkvz", config_.names("delta_qkvz"), {key, key, value, value}, hidden_);
    add_split_n("in_proj_ba", config_.names("delta_ba"), {heads, heads}, hidden_);
    add_split_k("out_proj", value);
  }

  void add_mlp(std::int64_t inner) {
    const bool bias = config_.flag("mlp_bias");
    add_split_n("gate_up_proj", config_.names("up"),
                std::vector<std::int64_t>(config_.flag("gated_mlp") ? 2 : 1, inner), hidden_, bias)
        .activation = gated_activation(config_);
    add_split_k(name("down"), inner, bias);
  }

  void add_experts() {
    const std::int64_t experts = config_.size("num_local_experts");
    const std::int64_t inner = share("expert_size");
    parent_ = name("moe");
    add(name("router"), experts, hidden_, config_.flag("router_bias")).role = Role::unquantized;

    // The first expert stands for all.
    parent_ = child_of(name("moe"), "experts");
    const auto group = [&](LinearLayer& layer, const Names& modules) {
      layer.modules.clear();
      for (const std::string& module : modules) layer.modules.push_back(parent_ + ".0." + module);
      layer.role = Role::experts;
      layer.experts = {hidden_, inner, config_.count("num_experts_per_tok"), gated_activation(config_),
                       config_.flag("expert_bias")};
      layer.shape.groups = experts;
      layer.shape.bias = false;
    };
    LinearLayer& gate_up = add_split_n("gate_up_proj", {}, {inner, inner}, hidden_);
    gate_up.activation = gated_activation(config_);
    group(gate_up, config_.names("expert_up"));
    group(add_split_k("down_proj", inner), config_.names("expert_down"));

    const std::int64_t shared = config_.count("n_shared_experts");
    parent_ = child_of(name("moe"), name("shared"));
    if (shared > 0 && config_.count("shared_size") > 0) add_mlp(share("shared_size", shared));
  }

  std::string name(const std::string& role) const { return config_.names(role).front(); }
  std::int64_t layers_after() const { return config_.size("num_hidden_layers") - 1 - config_.layer(); }
  bool shares_kv() const { return layers_after() < config_.count("num_kv_shared_layers"); }

  std::int64_t head_dim() const {
    return config_.has("head_dim") ? config_.size("head_dim") : hidden_ / config_.size("num_attention_heads");
  }

  const char* kv_heads_key() const {
    return config_.has("num_key_value_heads") ? "num_key_value_heads" : "num_attention_heads";
  }

  // One rank's part of a size.
  std::int64_t share(const char* key, std::int64_t copies = 1) const {
    const std::int64_t whole = width(copies, config_.size(key));
    if (whole % tp_ != 0) {
      throw UsageError("--tp {} does not divide {}, which is {}", tp_, config_.source_of(key), whole);
    }
    return whole / tp_;
  }

  // With more ranks than KV heads, each rank holds a copy of one.
  std::int64_t heads_or_copy(const char* key) const { return tp_ % config_.size(key) == 0 ? 1 : share(key); }

  // `fused` names it only if it has several modules.
  LinearLayer& add(const std::string& fused, std::int64_t n, std::int64_t k, bool bias = false,
                   Names modules = {}) {
    if (modules.empty()) modules = {fused};
    for (std::string& module : modules) module = child_of(parent_, module);
    LinearLayer layer{.name = modules.size() == 1 ? modules.front() : child_of(parent_, fused),
                      .modules = modules,
                      .shape = {.n = width(1, n), .k = k, .dtype = config_.dtype()}};
    if (bias) layer.shape.bias = true;
    return layers_.emplace_back(std::move(layer));
  }

  // `parts` are one rank's widths of the outputs that it yields side by side.
  LinearLayer& add_split_n(const std::string& fused, const Names& modules,
                           const std::vector<std::int64_t>& parts, std::int64_t k, bool bias = false) {
    LinearLayer& layer = add(fused, std::reduce(parts.begin(), parts.end()), k, bias, modules);
    layer.cuts_scale_blocks =
        std::ranges::any_of(parts, [&](std::int64_t part) { return cuts_blocks(part); });
    return layer;
  }

  LinearLayer& add_split_k(const std::string& module, std::int64_t k, bool bias = false) {
    LinearLayer& layer = add(module, hidden_, k, bias);
    layer.cuts_scale_blocks = cuts_blocks(k);
    return layer;
  }

  bool cuts_blocks(std::int64_t part) const { return tp_ > 1 && part % kFp8Block != 0; }

  const ModelConfig& config_;
  std::int64_t tp_;
  std::int64_t hidden_;
  std::string parent_;  // The module that holds the layers being added.
  std::vector<LinearLayer> layers_;
};

}  // namespace

std::vector<LinearLayer> decoder_layers(const ModelConfig& config, std::int64_t tp) {
  LayerList layers(config, tp);
  layers.add_attention();
  layers.add_feed_forward();
  return layers.take();
}

std::vector<LinearLayer> outer_layers(const ModelConfig& config, std::int64_t tp) {
  LayerList layers(config, tp);
  layers.add_outer();
  return layers.take();
}

}  // namespace tilesweep
