#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace tilesweep {

struct SchemaViolation {
  std::vector<std::string> path;  // Keys and indices from the root to the value.
  std::string description;
};

// The text of a file in schemas/, parsed.
nlohmann::json bundled_schema(const std::string& name);

// Empty if `value` follows the draft 7 JSON Schema. Throws Error for a keyword that no bundled schema needs.
std::vector<SchemaViolation> schema_violations(const nlohmann::json& schema, const nlohmann::json& value);

}  // namespace tilesweep
