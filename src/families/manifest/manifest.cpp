#include "families/manifest/manifest.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "configs/document.h"
#include "configs/json_schema.h"
#include "families/gemm/operation.h"
#include "families/manifest/manifest_kernel.h"
#include "families/manifest/members.h"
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
  const std::vector<Parameter> parameters = read_parameters(root.at("params"), kMaxCombinations);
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
    const std::vector<Parameter> parameters = manifest::read_parameters(root.at("params"), SIZE_MAX);
    return std::make_shared<ShapeConstraints>(
        parameters,
        manifest::read_expressions(root, "constraints", parameters, [](std::string_view) { return true; }));
  } catch (const nlohmann::json::exception& error) {
    throw UsageError("a manifest's constraints are damaged: {}", error.what());
  }
}

}  // namespace tilesweep
