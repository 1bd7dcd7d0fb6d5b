#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "problem/models/layers.h"
#include "problem/models/module_patterns.h"
#include "problem/models/weight_format.h"

namespace tilesweep {

// Which format a "quantization_config" gives each layer. Its members throw UsageError.
class Quantization {
 public:
  // `config` is null for a checkpoint that is not quantised. `nested` is ModelConfig::is_nested.
  Quantization(const nlohmann::json& config, bool nested);

  // `depth` is the index of the decoder layer that holds it, if one does.
  WeightScheme format_of(const LinearLayer& layer, std::optional<std::int64_t> depth) const;

 private:
  struct Rule {
    ModulePatterns targets;
    WeightScheme format;
  };

  void read_compressed_tensors(const nlohmann::json& groups);
  void add_rule(ModulePatterns::Syntax syntax, const std::vector<std::string>& targets, WeightScheme format);
  void add_entry(ModulePatterns& patterns, const std::string& entry);
  WeightScheme module_format(const std::vector<std::string>& names, LinearLayer::Role role) const;

  ModulePatterns exempt_;
  std::vector<Rule> rules_;
  // The formats of what no rule names.
  WeightScheme plain_format_ = WeightFormat::unquantized;
  WeightScheme experts_format_ = WeightFormat::unquantized;
  std::string model_path_;  // What the checkpoint calls the language model.
};

}  // namespace tilesweep
