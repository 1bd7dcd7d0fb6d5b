#include "problem/models/quantization.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "problem/models/config.h"

namespace tilesweep {
namespace {

using nlohmann::json;
using Syntax = ModulePatterns::Syntax;

constexpr const char* kPlainModel = "model.";
constexpr const char* kModelWithin = "model.language_model.";
constexpr const char* kModelBeside = "language_model.model.";

std::vector<std::string> strings_in(const json& list) {
  std::vector<std::string> strings;
  for (const json& entry : list) {
    if (entry.is_string()) strings.push_back(entry.get<std::string>());
  }
  return strings;
}

bool is_compressed_tensors(const json& config) {
  const json& method = member_of(config, "quant_method");
  return method == "compressed-tensors" || method == "compressed_tensors";
}

}  // namespace

Quantization::Quantization(const json& config, bool nested)
    : exempt_(is_compressed_tensors(config) ? Syntax::exact : Syntax::loose) {
  for (const char* key : {"modules_to_not_convert", "ignored_layers", "ignore", "exclude_modules", "exclude",
                          "llm_int8_skip_modules"}) {
    for (const std::string& entry : strings_in(member_of(config, key))) add_entry(exempt_, entry);
  }
  for (const auto& item : member_of(config, "dynamic").items()) {  // GPTQ's
    if (item.key().starts_with("-:")) add_entry(exempt_, "re" + item.key().substr(1));
  }

  const json& method = member_of(config, "quant_method");
  if (is_compressed_tensors(config)) {
    read_compressed_tensors(member_of(config, "config_groups"));
  } else if (method == "quark") {
    for (const auto& item : member_of(config, "layer_quant_config").items()) {
      add_rule(Syntax::loose, {item.key()}, quark_format(item.value()));
    }
    plain_format_ = experts_format_ = quark_format(member_of(config, "global_quant_config"));
  } else if (member_of(config, "quant_algo") == "MIXED_PRECISION") {
    std::map<WeightScheme, std::vector<std::string>> modules;
    for (const auto& item : member_of(config, "quantized_layers").items()) {
      modules[named_format(member_of(item.value(), "quant_algo"), item.value())].push_back(item.key());
    }
    for (const auto& [format, names] : modules) add_rule(Syntax::loose, names, format);
  } else {
    experts_format_ = config.empty() ? WeightFormat::unstated : method_format(config);
    // The method that gpt-oss brought converts nothing but experts.
    if (method != "mxfp4") plain_format_ = experts_format_;
  }
  if (model_path_.empty()) model_path_ = nested ? kModelWithin : kPlainModel;
}

void Quantization::read_compressed_tensors(const json& groups) {
  for (const auto& item : groups.items()) {
    // A group is a scheme, or a list of targets under the name of a preset.
    const json& group = item.value();
    const WeightScheme format =
        group.is_array() ? named_format(item.key(), json()) : compressed_tensors_format(group);
    std::vector<std::string> targets = strings_in(group.is_array() ? group : member_of(group, "targets"));
    if (targets.empty()) targets = {"Linear"};
    add_rule(Syntax::exact, targets, format);
    // A target may also be a module's class.
    for (const std::string& target : targets) {
      if (target == "Linear" && experts_format_ == plain_format_) experts_format_ = format;
      if (target == "Linear") plain_format_ = format;
      if (target.ends_with("Experts") || target == "FusedMoE") experts_format_ = format;
    }
  }
}

void Quantization::add_rule(Syntax syntax, const std::vector<std::string>& targets, WeightScheme format) {
  Rule& rule = rules_.emplace_back(Rule{ModulePatterns(syntax), format});
  for (const std::string& target : targets) add_entry(rule.targets, target);
}

// The path of a nested language model has changed between releases of transformers, and only the entries
// tell which one a checkpoint has.
void Quantization::add_entry(ModulePatterns& patterns, const std::string& entry) {
  static const std::array<std::pair<Regex, const char*>, 3> signs{
      {{Regex(R"(model\\?\.language_model|language_model\\?\.layers)"), kModelWithin},
       {Regex(R"(language_model\\?\.(model|lm_head)|^re:\^?language_model)"), kModelBeside},
       {Regex(R"(^(re:)?\^?model\\?\.layers)"), kPlainModel}}};
  for (const auto& [sign, path] : signs) {
    if (model_path_.empty() && sign.matches(entry)) model_path_ = path;
  }
  patterns.add(entry);
}

// A name outranks a pattern, and a pattern a class.
WeightScheme Quantization::module_format(const std::vector<std::string>& names,
                                         LinearLayer::Role role) const {
  if (std::ranges::any_of(names, [&](const std::string& name) { return exempt_.covers(name); })) {
    return WeightFormat::unquantized;
  }
  for (const auto test : {&ModulePatterns::lists, &ModulePatterns::covers}) {
    for (const std::string& name : names) {
      for (const Rule& rule : rules_) {
        if ((rule.targets.*test)(name)) return rule.format;
      }
    }
  }
  if (role == LinearLayer::Role::head) return WeightFormat::unquantized;
  return role == LinearLayer::Role::experts ? experts_format_ : plain_format_;
}

WeightScheme Quantization::format_of(const LinearLayer& layer, std::optional<std::int64_t> depth) const {
  if (layer.role == LinearLayer::Role::unquantized) return WeightFormat::unquantized;
  std::string path = depth ? fmt::format("{}layers.{}.", model_path_, *depth) : model_path_;
  if (layer.role == LinearLayer::Role::head) path = model_path_ == kModelBeside ? "language_model." : "";

  std::set<WeightScheme> formats;
  for (const std::string& module : layer.modules) {
    // A config may also use the fused name, or that of the module which holds all the experts.
    std::vector<std::string> names{path + module, path + layer.name};
    if (layer.role == LinearLayer::Role::experts) names.push_back(names[1].substr(0, names[1].rfind('.')));
    formats.insert(module_format(names, layer.role));
  }
  return formats.size() == 1 ? *formats.begin() : WeightFormat::mixed;
}

}  // namespace tilesweep
