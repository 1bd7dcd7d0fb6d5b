#include "configs/json_schema.h"

#include <nlohmann/json.hpp>
#include <valijson/adapters/nlohmann_json_adapter.hpp>
#include <valijson/schema.hpp>
#include <valijson/schema_parser.hpp>
#include <valijson/validator.hpp>

#include "support/embedded.h"

namespace tilesweep {

std::span<const EmbeddedFile> schema_files();

nlohmann::json bundled_schema(const std::string& name) {
  return nlohmann::json::parse(embedded_text(schema_files(), name));
}

std::vector<SchemaViolation> schema_violations(const nlohmann::json& schema, const nlohmann::json& value) {
  using Adapter = valijson::adapters::NlohmannJsonAdapter;
  valijson::Schema rules;
  valijson::SchemaParser().populateSchema(Adapter(schema), rules);
  valijson::ValidationResults results;
  valijson::Validator().validate(rules, Adapter(value), &results);

  std::vector<SchemaViolation> violations;
  for (const auto& error : results) {
    SchemaViolation& violation = violations.emplace_back(SchemaViolation{{}, error.description});
    // After "<root>", each step is [key] or, in later releases, ["key"].
    for (std::size_t i = 1; i < error.context.size(); ++i) {
      const std::string& step = error.context[i];
      const std::size_t edge = step.size() >= 4 && step.starts_with("[\"") && step.ends_with("\"]") ? 2 : 1;
      violation.path.push_back(step.substr(edge, step.size() - 2 * edge));
    }
  }
  return violations;
}

}  // namespace tilesweep
