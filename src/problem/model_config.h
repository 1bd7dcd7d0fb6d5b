#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string_view>

#include "problem/problem.h"

namespace tilesweep {

// The fields of a config.json that describe its language model, completed with what its architecture implies.
// Each member throws UsageError that names a missing or bad field.
class ModelConfig {
 public:
  explicit ModelConfig(std::string_view text);

  bool has(const char* key) const { return !field(key).is_null(); }
  // Null if it is absent.
  const nlohmann::json& field(const char* key) const;
  std::int64_t size(const char* key) const;
  // A size that may be 0.
  std::int64_t count(const char* key, std::int64_t otherwise = 0) const;
  bool flag(const char* key) const;
  std::optional<DType> dtype() const;

 private:
  nlohmann::json fields_;
};

}  // namespace tilesweep
