#include "export/kernel_rules.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "families/family.h"

namespace tilesweep {
namespace {

// A nested default file gives only its folder's name, and a misspelt name should not escape the checks.
const Family* family_of_folder(std::string_view name) {
  for (const Family& family : bundled_families()) {
    if (family_folder(family.name) == family_folder(name)) return &family;
  }
  return nullptr;
}

void check_name(const Table& table, const TableSet& set, const Family* family,
                std::vector<Finding>& findings) {
  const bool names_kernel = std::ranges::any_of(
      table.keys(), [&](const Key& key) { return !kernel_name(table.config(key)).empty(); });
  const bool nested_default = std::filesystem::path(table.file()).stem() == "DEFAULT";
  if (family == nullptr ? !names_kernel : family->name == set.family || nested_default) return;
  findings.push_back(table.finding(
      Severity::error, "unopened-file", {}, fmt::format("tilesweep has no family called {}", set.family),
      family == nullptr ? "correct the file's name" : "spell it " + family->name));
}

void check_fields(const Table& table, const ProblemKey& fields, const Family& family,
                  std::vector<Finding>& findings) {
  for (const auto& [name, value] : fields.fields()) {
    const KeyField* const field = family.operation->fields().find(name);
    // A shape shows the group size under N, unless it has an N of its own.
    const bool has_column = name == kFieldGroupSize && !family.operation->fields().has(kFieldN);
    if (field != nullptr && !has_column && field->may_be_written(value)) continue;
    findings.push_back(
        table.finding(Severity::error, "unopened-file", {},
                      fmt::format("no problem of {} has {}={} in its file's name", family.name, name, value),
                      "correct the file's name; a default value is left out"));
  }
}

void check_hash(const Table& table, const std::set<const SearchSpace*>& used,
                std::vector<Finding>& findings) {
  const std::string& tuned = table.meta().kernel_hash;
  std::set<std::string_view> changed;
  for (const SearchSpace* kernel : used) {
    if (!tuned.empty() && !is_current(*kernel, tuned)) changed.insert(kernel->name());
  }
  if (changed.empty()) return;
  findings.push_back(table.finding(
      Severity::warning, "stale-kernel", kMetaKey,
      fmt::format("it was tuned for another version of the {} kernel", fmt::join(changed, " and the ")),
      "tune and export again", "kernel_hash"));
}

void check_configs(const Table& table, const Family& family, const std::string& arch,
                   std::vector<Finding>& findings) {
  std::set<const SearchSpace*> used;
  for (const Key& key : table.keys()) {
    const auto parsed = family.parse(table.config(key), arch);
    const auto* errors = std::get_if<std::vector<ConfigError>>(&parsed);
    if (errors == nullptr) {
      used.insert(std::get<Config>(parsed).space);
      continue;
    }
    for (const auto& [parameter, reason] : *errors) {
      findings.push_back(table.finding(Severity::error, "illegal-config", key.text(),
                                       fmt::format("{} {:.400}", parameter, reason),
                                       "correct it, or tune and export again", parameter));
    }
  }
  check_hash(table, used, findings);
}

// A file's name gives no dtype, so a constraint on that is not checked.
void check_shape_constraints(const Table& table, const TableName& name, const UserKernel& kernel,
                             std::vector<Finding>& findings) {
  std::string fields = name.suffix;
  std::ranges::replace(fields, '-', ' ');
  if (!fields.starts_with("N=") || !kernel.constraints->depends_on_shape()) return;
  const Problem layer{kernel.family.name, 0, ProblemKey::parse(fields)};
  for (const auto& [range, key] : table.spans()) {
    if (!key || !std::holds_alternative<Config>(kernel.family.parse(table.config(*key), name.set.arch)))
      continue;
    const auto violation = kernel.constraints->first_violation(table.config(*key), layer, range);
    if (!violation) continue;
    findings.push_back(table.finding(
        Severity::error, "illegal-config", key->text(),
        fmt::format("it breaks the constraint {} at M = {}", violation->constraint, violation->m),
        "correct it, or tune and export again"));
  }
}

}  // namespace

std::optional<std::vector<Finding>> check_bundled_kernels(const Table& table, const TableName& name) {
  const TableSet& set = name.set;
  if (!is_own_table(table, set)) return std::nullopt;
  const Family* family = family_of_folder(set.family);
  std::vector<Finding> findings;
  check_name(table, set, family, findings);
  if (family == nullptr) return findings.empty() ? std::nullopt : std::optional(findings);

  check_fields(table, name.other_fields, *family, findings);
  check_configs(table, *family, set.arch, findings);
  return findings;
}

std::optional<std::vector<Finding>> check_user_kernel(const UserKernel& kernel, const Table& table,
                                                      const TableName& name) {
  const auto [library, bare] = FamilyName::parse(kernel.family.name);
  const bool is_another_librarys =
      library == Library::tilesweep ? table.meta().library != library : table.written_by_tilesweep();
  if (family_folder(bare) != family_folder(name.set.family) || is_another_librarys) return std::nullopt;
  std::vector<Finding> findings;
  check_configs(table, kernel.family, name.set.arch, findings);
  check_shape_constraints(table, name, kernel, findings);
  return findings;
}

}  // namespace tilesweep
