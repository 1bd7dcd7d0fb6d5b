#include "families/manifest/members.h"

#include <algorithm>

#include "configs/names.h"
#include "families/family.h"

namespace tilesweep::manifest {

void check_family_name(const std::string& name) {
  for (const Family& bundled : bundled_families()) {
    if (family_folder(bundled.name) == family_folder(name)) {
      throw UsageError("family: {} would share the tables of the bundled family {}; choose another name",
                       name, bundled.name);
    }
  }
}

std::vector<Parameter> read_parameters(const nlohmann::json& params, std::size_t most_combinations) {
  std::vector<Parameter> parameters;
  std::size_t combinations = 1;
  for (const auto& item : params.items()) {
    Parameter& parameter = parameters.emplace_back(Parameter{item.key(), {}});
    if (parameter.name.size() == 1 && parameter.name.find_first_of("MNKmnk") == 0) {
      throw UsageError("params.{}: M, N and K stand for the shape; choose another name", parameter.name);
    }
    for (const nlohmann::json& spelling : item.value()) {
      const int value = value_code(spelling);
      if (std::ranges::find(parameter.values, value) != parameter.values.end()) {
        throw UsageError("params.{}: {} is listed twice", parameter.name, spelling.dump());
      }
      parameter.values.push_back(value);
      parameter.spellings.push_back(spelling);
    }
    combinations *= parameter.values.size();
    if (combinations > most_combinations)
      throw UsageError("params: there are more than {} combinations", most_combinations);
  }
  return parameters;
}

std::vector<Expression> read_expressions(const nlohmann::json& root, const std::string& field,
                                         const std::vector<Parameter>& parameters, const IsField& is_field) {
  std::vector<Expression> expressions;
  const nlohmann::json given = root.value(field, nlohmann::json::array());
  // nlohmann/json iterates over a single value as over a list of one.
  for (const nlohmann::json& text : given) {
    expressions.emplace_back(given.is_array() ? fmt::format("{}.{}", field, expressions.size()) : field,
                             text.is_string() ? text.get<std::string>() : text.dump(), parameters, is_field);
  }
  return expressions;
}

}  // namespace tilesweep::manifest
