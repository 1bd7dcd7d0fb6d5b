#include "families/manifest/manifest.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "configs/document.h"
#include "configs/json_schema.h"
#include "configs/names.h"
#include "families/gemm/operation.h"
#include "families/manifest/manifest_kernel.h"
#include "families/manifest/source.h"
#include "support/files.h"

namespace tilesweep {
namespace manifest {
namespace {

constexpr std::size_t kMaxManifestBytes = std::size_t{1} << 20;
constexpr std::size_t kMaxCombinations = 100'000;

void check_schema(const nlohmann::json& root) {
  const nlohmann::json schema = bundled_schema("manifest.schema.json");
  const std::vector<SchemaViolation> violations = schema_violations(schema, root);
  if (violations.empty()) return;
  const auto& [path, description] = violations.front();
  if (!path.empty()) {
    throw UsageError("{}: {} \"{}\" must be {}", fmt::join(path, "."), description, path[0],
                     schema.at("properties").at(path[0]).at("description").get<std::string>());
  }
  if (!root.is_object()) throw UsageError("a manifest is a JSON object");
  throw UsageError("{}", description);
}

void check_family_name(const std::string& name) {
  for (const Family& bundled : bundled_families()) {
    if (family_folder(bundled.name) == family_folder(name)) {
      throw UsageError("family: {} would share the tables of the bundled family {}; choose another name",
                       name, bundled.name);
    }
  }
}

std::vector<Parameter> read_parameters(const nlohmann::json& params) {
  std::vector<Parameter> parameters;
  std::size_t combinations = 1;
  for (const auto& item : params.items()) {
    Parameter& parameter = parameters.emplace_back(Parameter{item.key(), {}});
    if (parameter.name.size() == 1 && parameter.name.find_first_of("MNKmnk") == 0) {
      throw UsageError("params.{}: M, N and K stand for the shape; choose another name", parameter.name);
    }
    for (const nlohmann::json& spelling : item.value()) {
      const int value = spelling.is_boolean() ? static_cast<int>(spelling.get<bool>()) : spelling.get<int>();
      if (std::ranges::find(parameter.values, value) != parameter.values.end()) {
        throw UsageError("params.{}: {} is listed twice", parameter.name, value);
      }
      parameter.values.push_back(value);
      parameter.spellings.push_back(spelling);
    }
    combinations *= parameter.values.size();
    if (combinations > kMaxCombinations)
      throw UsageError("params: there are more than {} combinations", kMaxCombinations);
  }
  return parameters;
}

std::vector<Expression> read_expressions(const nlohmann::json& root, const std::string& field,
                                         const std::vector<Parameter>& parameters) {
  std::vector<Expression> expressions;
  const nlohmann::json given = root.value(field, nlohmann::json::array());
  // nlohmann/json iterates over a single value as over a list of one.
  for (const nlohmann::json& text : given) {
    expressions.emplace_back(given.is_array() ? fmt::format("{}.{}", field, expressions.size()) : field,
                             text.is_string() ? text.get<std::string>() : text.dump(), parameters);
  }
  return expressions;
}

Source read_source(const std::filesystem::path& path) {
  try {
    return read_with_includes(path);
  } catch (const UsageError& error) {
    throw UsageError("source: {}", error.what());
  }
}

Family read_family(const std::string& text, const std::filesystem::path& folder) {
  const Document document = parse_document(text);
  if (!document.faults.empty()) throw UsageError("{}", document.faults.front().message);
  const nlohmann::json& root = document.root;
  check_schema(root);
  const auto name = root.at("family").get<std::string>();
  check_family_name(name);
  if (root.contains("ctas_per_cga") && root.contains("num_ctas"))
    throw UsageError("name ctas_per_cga or num_ctas, not both");

  const DType dtype = parse_dtype(root.at("dtype").get<std::string>());
  const std::vector<Parameter> parameters = read_parameters(root.at("params"));
  return {name,
          std::make_shared<GemmOperation>(GemmFormat{}, std::vector{dtype}),
          {make_kernel({.source = read_source(folder / root.at("source").get<std::string>()),
                        .entry = root.at("entry").get<std::string>(),
                        .dtype = dtype,
                        .parameters = parameters,
                        .constraints = read_expressions(root, "constraints", parameters),
                        .grid = read_expressions(root, "grid", parameters),
                        .block = read_expressions(root, "block", parameters),
                        .shared_bytes = read_expressions(root, "shared_bytes", parameters),
                        .ctas_per_cga = read_expressions(root, "ctas_per_cga", parameters),
                        .num_ctas = read_expressions(root, "num_ctas", parameters)})}};
}

}  // namespace
}  // namespace manifest

UserKernel load_manifest(const std::filesystem::path& path) {
  const std::string text = read_file(path, manifest::kMaxManifestBytes);
  try {
    return {path, manifest::read_family(text, path.parent_path()), parse_constraints(text)};
  } catch (const UsageError& error) {
    throw UsageError("{}: {}", path.string(), escape_controls(error.what()));
  }
}

std::shared_ptr<const ShapeConstraints> parse_constraints(const std::string& text) {
  try {
    const nlohmann::json root = parse_document(text).root;
    const std::vector<Parameter> parameters = manifest::read_parameters(root.at("params"));
    return std::make_shared<ShapeConstraints>(parameters,
                                              manifest::read_expressions(root, "constraints", parameters));
  } catch (const nlohmann::json::exception& error) {
    throw UsageError("a manifest's constraints are damaged: {}", error.what());
  }
}

}  // namespace tilesweep
