#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "problem/dtype.h"
#include "problem/problem.h"

namespace tilesweep {

// Throws UsageError for text that is not JSON, or that nests too deep.
nlohmann::json parse_config_json(std::string_view text);
// Null where there is none, so that look-ups chain.
const nlohmann::json& member_of(const nlohmann::json& object, const std::string& key);

// The fields of a config.json that describe its language model, completed from architectures.json. Each
// member throws UsageError that names a missing or bad field.
class ModelConfig {
 public:
  explicit ModelConfig(std::string_view text);

  // Whether the language model is one part of a larger one.
  bool is_nested() const { return nested_; }
  // From now on, the fields are those of this decoder layer.
  void select_layer(std::int64_t index) { layer_ = index; }
  std::int64_t layer() const { return layer_; }

  // What the file calls the field that holds a property.
  std::string source_of(const std::string& key) const;
  // Null if it is absent.
  const nlohmann::json& field(const std::string& key) const;
  // This layer's entry in a list that has one for each layer. A short list repeats. Null if there is no list.
  const nlohmann::json& entry(const std::string& key) const;
  // Whether a list of layers' indices holds this layer's.
  bool lists_layer(const std::string& key) const;

  bool has(const std::string& key) const { return !field(key).is_null(); }
  std::int64_t size(const std::string& key) const;
  // A size that may be 0.
  std::int64_t count(const std::string& key, std::int64_t otherwise = 0) const;
  bool flag(const std::string& key) const;
  // The one or more module names that the architecture gives for a role.
  std::vector<std::string> names(const std::string& role) const;
  std::optional<DType> dtype() const;

 private:
  nlohmann::json fields_;
  nlohmann::json implied_;
  nlohmann::json reads_;
  std::map<std::int64_t, nlohmann::json> per_layer_;
  std::int64_t layer_ = 0;
  bool nested_ = false;
};

}  // namespace tilesweep
