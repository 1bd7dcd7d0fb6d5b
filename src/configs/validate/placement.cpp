#include "configs/validate/placement.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "support/regex.h"

namespace tilesweep {
namespace {

Finding about_file(const TablePlace& table, Severity severity, const char* rule, std::string message,
                   std::string remedy) {
  return {table.file, 1, {}, severity, rule, std::move(message), std::move(remedy)};
}

// "F-N128-K256" is a valid family name, but beside F's default file it is a shape that has lost its '='.
bool is_misspelt_shape(const std::filesystem::path& root, TableSet set) {
  const std::string lower = family_folder(set.family);
  const std::size_t n = lower.rfind("_n");
  if (n == std::string::npos || lower.find("_k", n) == std::string::npos) return false;
  set.family.resize(n);
  return lower.find_first_not_of("_nk0123456789", n) == std::string::npos && is_present(root / set.file());
}

void check_set(const TablePlace& table, const std::filesystem::path& root, const TableSet& set,
               std::vector<Finding>& findings) {
  const std::optional<TableSet> used = find_table_set(root, set.arch, set.family, set.backend);
  if (!is_present(root / set.file())) {
    findings.push_back(about_file(table, Severity::error, "missing-default",
                                  fmt::format("no loader opens it, because there is no {}", set.file()),
                                  "add that default file, or correct this file's name"));
  } else if (used && used != set) {
    findings.push_back(about_file(table, Severity::warning, "shadowed-file",
                                  fmt::format("a loader finds {} first and looks no further", used->file()),
                                  "keep a family's tables in one layout"));
  } else if (!set.backend.empty() &&
             std::ranges::find(kUsualBackends, set.backend) == std::end(kUsualBackends)) {
    findings.push_back(
        about_file(table, Severity::warning, "unknown-backend",
                   fmt::format("only a loader asked for the back end '{}' opens it", set.backend),
                   fmt::format("the usual ones are {}", fmt::join(kUsualBackends, " and "))));
  }
}

// Several spellings of a family share one nested folder, but a loader asks for just one of them.
void check_spellings(const std::vector<TablePlace>& tables, std::vector<Finding>& findings) {
  std::map<std::filesystem::path, std::map<std::string, std::vector<const TablePlace*>>> folders;
  for (const TablePlace& table : tables) {
    if (!table.name || table.name->set.layout != Layout::nested || table.name->suffix.empty()) continue;
    folders[std::filesystem::path(table.file).parent_path()][table.name->set.family].push_back(&table);
  }
  for (const auto& [folder, spellings] : folders) {
    const std::string& usual =
        std::ranges::max_element(spellings, {}, [](const auto& entry) { return entry.second.size(); })->first;
    for (const auto& [family, files] : spellings) {
      if (family == usual) continue;
      for (const TablePlace* table : files) {
        findings.push_back(
            about_file(*table, Severity::error, "unopened-file",
                       fmt::format("the files beside it call the family {}, not {}", usual, family),
                       "spell it as the loader does"));
      }
    }
  }
}

}  // namespace

bool has_own_loader(const std::filesystem::path& path) {
  static const Regex gemm_family("^(batched_|grouped_|fused_)?gemm|^ff_");
  static const Regex operation(
      "^(conv|moe|mhc|mha|mla|gmm|hstu|attention|extend_attention|leanattn)([0-9_]|$)");
  // SGLang keeps a few tables for AITER's kernels in a layout of its own.
  if (std::ranges::count(path, "aiter_intree_configs") > 0) return true;
  const std::string folder = family_folder(path.parent_path().filename().string());
  const std::optional<TableName> name = parse_table_name(path);
  std::string family = family_folder(path.stem().string());
  if (name || family.starts_with("gfx")) family.erase(0, family.find('_') + 1);
  if (gemm_family.matches(family) || gemm_family.matches(folder)) return false;

  // The nested layout is <arch>/<backend>/<operation>/<family>/, and the flat one <operation>/.
  const std::string backend = path.parent_path().parent_path().parent_path().filename();
  return operation.matches(family) || operation.matches(folder) ||
         (name && family.starts_with(folder + '_')) ||
         std::ranges::find(kUsualBackends, backend) != std::end(kUsualBackends);
}

void check_placement(const std::vector<TablePlace>& tables, std::vector<Finding>& findings) {
  // Files checked away from any tree may be drafts, which have yet to get their name and place.
  const Severity severity =
      std::ranges::any_of(tables, &TablePlace::in_table_folder) ? Severity::error : Severity::warning;
  for (const TablePlace& table : tables) {
    if (!table.name || (table.name->root && is_misspelt_shape(*table.name->root, table.name->set))) {
      findings.push_back(about_file(table, severity, "unopened-file", "no loader opens a file of this name",
                                    "name it gemm/<arch>-<FAMILY>[[-B=b]-N=n-K=k].json, or DEFAULT.json or "
                                    "<FAMILY>-N=n-K=k.json in <arch>/<backend>/gemm/<family>/"));
    } else if (!table.name->root) {
      findings.push_back(about_file(table, severity, "unopened-file", "no loader looks in this folder",
                                    "move it to gemm/ under the root of the tree"));
    } else {
      check_set(table, *table.name->root, table.name->set, findings);
    }
  }
  check_spellings(tables, findings);
}

}  // namespace tilesweep
