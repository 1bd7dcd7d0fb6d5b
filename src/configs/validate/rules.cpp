#include "configs/validate/rules.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "configs/json_schema.h"

namespace tilesweep {
namespace {

// Export writes `any` even where M_GEQ leaves it nothing, as a copy that keeps hand edits from opening a gap.
bool is_spare_any(const Table& table) {
  const std::optional<Key>& last = table.spans().back().key;
  return table.meta().format_version != 0 && last && table.config(*last) == table.config(Key{});
}

void check_reach(const Table& table, const Key& key, std::vector<Finding>& findings) {
  const auto span = std::ranges::find(table.spans(), std::optional(key), &Span::key);
  const bool reached = span != table.spans().end();
  if (key.kind == Key::Kind::any) {
    if (reached || is_spare_any(table)) return;
    findings.push_back(table.finding(Severity::warning, "unreachable-any", key.text(),
                                     "the M_LEQ and M_GEQ keys serve every M, so nothing reaches it",
                                     "remove it, or remove the key that it should stand in for"));
    return;
  }
  // M_LEQ_b and M_GEQ_b are the usual way to divide M at b, though both match b itself.
  if (key.kind == Key::Kind::leq || (reached && span->range.low <= key.bound + 1)) return;
  findings.push_back(
      table.finding(Severity::warning, "shadowed-key", key.text(),
                    fmt::format("{} is tried first at M = {}, and it serves {}",
                                serving_key(table.keys(), table.bounds(), key.bound + 1).value_or(key).text(),
                                key.bound + 1, reached ? "only " + span->range.text() : "no M at all"),
                    "raise its bound to that of the last M_LEQ key, or remove one of them"));
}

// `siblings` are the keys whose configs are for one kernel.
void check_siblings(const Table& table, const std::vector<Key>& siblings, std::vector<Finding>& findings) {
  constexpr std::size_t kMostNamed = 4;
  std::map<std::string, Key> first_with;
  for (const Key& key : siblings) {
    for (const auto& item : table.config(key).items()) {
      if (!item.key().starts_with('_')) first_with.try_emplace(item.key(), key);
    }
  }
  for (const Key& key : siblings) {
    const nlohmann::json& config = table.config(key);
    std::vector<std::string> lacking;
    for (const auto& [parameter, holder] : first_with) {
      if (config.contains(parameter)) continue;
      const bool enough = lacking.size() == kMostNamed;
      lacking.push_back(enough ? "more" : fmt::format("{} (which {} has)", parameter, holder.text()));
      if (enough) break;
    }
    if (lacking.empty()) continue;
    findings.push_back(table.finding(Severity::warning, "missing-parameter", key.text(),
                                     fmt::format("lacks {}", fmt::join(lacking, ", ")),
                                     "give every bucket the same parameters, spelt alike"));
  }
}

}  // namespace

void check_coverage(const Table& table, std::vector<Finding>& findings) {
  for (const Span& span : table.spans()) {
    if (!span.key) findings.push_back(table.uncovered(span.range));
  }
  for (const Key& key : table.keys()) {
    if (!key.dead(table.bounds())) check_reach(table, key, findings);
  }
}

void ParameterRules::check(const Table& table, std::vector<Finding>& findings) {
  std::map<std::string, std::vector<Key>> by_kernel;
  for (const Key& key : table.keys()) {
    if (table.config(key).empty()) {
      findings.push_back(table.finding(Severity::warning, "empty-config", key.text(),
                                       "the config has no parameters", "fill it in, or remove the key"));
    }
    check_schema(table, key, findings);
    by_kernel[kernel_name(table.config(key))].push_back(key);
  }
  for (const auto& [kernel, siblings] : by_kernel) check_siblings(table, siblings, findings);
}

// The schema's rules for keys and `_meta` are the loader's too, so Table reports those, and in more detail.
void ParameterRules::check_schema(const Table& table, const Key& key, std::vector<Finding>& findings) {
  static const nlohmann::json schema = bundled_schema("table.schema.json")["definitions"]["config"];
  nlohmann::json unseen;
  for (const auto& item : table.config(key).items()) {
    if (allowed_[item.key()].insert(item.value().dump()).second) unseen[item.key()] = item.value();
  }
  if (unseen.is_null()) return;
  for (const auto& [path, description] : schema_violations(schema, unseen)) {
    if (path.size() != 1 || !unseen.contains(path[0])) continue;
    const std::string& parameter = path[0];
    const std::string value = unseen[parameter].dump();
    if (allowed_[parameter].erase(value) == 0) continue;
    const std::string expected =
        schema["properties"].value(parameter, schema["additionalProperties"])["description"];
    findings.push_back(table.finding(Severity::error, "schema", key.text(),
                                     fmt::format("{} is {:.40}", parameter, value), "make it " + expected,
                                     parameter));
  }
}

}  // namespace tilesweep
