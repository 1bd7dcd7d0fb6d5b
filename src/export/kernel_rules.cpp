#include "export/kernel_rules.h"

#include <algorithm>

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

void check_hash(const Table& table, const Family& family, const std::string& arch,
                std::vector<Finding>& findings) {
  const std::string& tuned = table.meta().kernel_hash;
  const bool runs =
      std::ranges::any_of(family.kernels, [&](const auto& kernel) { return kernel->runs_on(arch); });
  if (tuned.empty() || !runs || tuned == family.hash(arch)) return;
  findings.push_back(table.finding(
      Severity::warning, "stale-kernel", kMetaKey,
      fmt::format("it was tuned for the kernel hash {:.32}, which is now {}", tuned, family.hash(arch)),
      "tune and export again", "kernel_hash"));
}

}  // namespace

bool is_own_table(const Table& table, const TableSet& set) {
  return table.written_by_tilesweep() || !set.arch.starts_with("gfx");
}

std::optional<std::vector<Finding>> check_bundled_kernels(const Table& table, const TableSet& set) {
  if (!is_own_table(table, set)) return std::nullopt;
  const Family* family = family_of_folder(set.family);
  std::vector<Finding> findings;
  check_name(table, set, family, findings);
  if (family == nullptr) return findings.empty() ? std::nullopt : std::optional(findings);

  check_hash(table, *family, set.arch, findings);
  for (const Key& key : table.keys()) {
    const auto parsed = family->parse(table.config(key), set.arch);
    const auto* objections = std::get_if<std::vector<Objection>>(&parsed);
    if (objections == nullptr) continue;
    for (const auto& [parameter, reason] : *objections) {
      findings.push_back(table.finding(Severity::error, "illegal-config", key.text(),
                                       fmt::format("{} {:.400}", parameter, reason),
                                       "correct it, or tune and export again", parameter));
    }
  }
  return findings;
}

}  // namespace tilesweep
