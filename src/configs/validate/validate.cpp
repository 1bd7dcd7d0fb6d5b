#include "configs/validate/validate.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "configs/bounds.h"
#include "configs/validate/nearest_rules.h"
#include "configs/validate/placement.h"
#include "configs/validate/rules.h"
#include "support/error.h"

namespace tilesweep {
namespace {

namespace fs = std::filesystem;

template <typename Test>
bool has_key_that(const Document& document, Test test) {
  if (!document.root.is_object()) return false;
  const auto items = document.root.items();
  return std::any_of(items.begin(), items.end(), [&](const auto& item) { return test(item.key()); });
}

// As Table::written_by_tilesweep, which needs the file's name to have been read.
bool looks_like_ours(const nlohmann::json& root) {
  if (root.contains(kMetaKey) && root[kMetaKey].contains("format_version"))
    return root[kMetaKey].value("library", nlohmann::json()) != library_id(Library::aiter);
  return root.contains("any") && !kernel_name(root["any"]).empty();
}

// Kernel libraries keep other JSON, with similar names and keys, beside their GEMM tables.
bool is_table(const TablePlace& place, const Document& document, bool named_by_user) {
  const bool has_buckets = has_key_that(document, Key::parse);
  if (place.in_table_folder) {
    const auto is_other = [](const std::string& key) { return !key.starts_with('_') && !is_legacy_key(key); };
    return place.name || has_buckets ||
           (has_key_that(document, is_legacy_key) && !has_key_that(document, is_other));
  }
  if (has_own_loader(fs::absolute(place.file).lexically_normal()) && !document.root.contains(kMetaKey))
    return false;
  const bool likely = named_by_user || family_folder(fs::path(place.file).filename().string()).find("gemm") !=
                                           std::string::npos;
  return likely && (has_buckets || (place.name && !document.parsed));
}

class TreeValidator {
 public:
  explicit TreeValidator(const KernelRules& kernel_rules) : kernel_rules_(kernel_rules) {}

  void visit(const fs::path& path) {
    if (fs::is_directory(path)) return search(path);
    if (!is_present(path)) throw UsageError("{} does not exist", path.string());
    check_file(path, true);
  }

  Validation finish(const fs::path& first_path) && {
    check_placement(places_, result_.findings);
    result_.tables += static_cast<int>(places_.size());
    if (result_.tables == 0) {
      result_.findings.push_back(
          {.file = first_path,
           .rule = "no-tables",
           .message = "found no table",
           .remedy =
               "name the folder that holds gemm/ or <arch>/<backend>/gemm/, or vLLM's or SGLang's files"});
    }
    std::ranges::sort(result_.findings, {},
                      [](const Finding& f) { return std::tie(f.file, f.line, f.key, f.message); });
    return std::move(result_);
  }

 private:
  void search(const fs::path& folder) {
    // Loaders follow links, so the search does too, but to each folder once.
    if (!searched_.insert(fs::canonical(folder)).second) return;
    std::vector<fs::directory_entry> entries(fs::directory_iterator(folder), {});
    std::sort(entries.begin(), entries.end());
    for (const fs::directory_entry& entry : entries) {
      std::error_code broken_link;
      if (entry.path().filename().string().starts_with('.') || entry.is_other(broken_link)) continue;
      if (entry.is_directory(broken_link)) {
        search(entry);
      } else if (family_folder(entry.path().extension().string()) == ".json") {
        check_file(entry, false);
      }
    }
  }

  void check_file(const fs::path& path, bool named_by_user) {
    const fs::path full = fs::absolute(path).lexically_normal();
    if (!checked_.insert(full).second) return;
    Document document = read_document(path);
    if (const std::optional<NearestName> name = NearestName::parse(full)) {
      ++result_.tables;
      return check_nearest_table({path.lexically_normal(), *name, std::move(document)}, full,
                                 result_.findings);
    }
    const Loader loader = looks_like_ours(document.root) ? Loader::tilesweep : Loader::any;
    TablePlace place{path.lexically_normal(), parse_table_name(full, loader), in_table_folder(full)};
    if (!is_table(place, document, named_by_user)) {
      ++result_.skipped;
      return;
    }
    const Table table(place.file, std::move(document), bounds_for(place.name.value_or(TableName{})));
    add(table.faults());
    check_coverage(table, result_.findings);
    const auto verdict = place.name && kernel_rules_ ? kernel_rules_(table, *place.name) : std::nullopt;
    if (verdict) {
      add(*verdict);
    } else {
      parameter_rules_.check(table, result_.findings);
    }
    places_.push_back(std::move(place));
  }

  const Bounds& bounds_for(const TableName& name) {
    if (!name.root) return built_in_.of(name.set.family);
    return trees_.try_emplace(*name.root, *name.root).first->second.of(name.set.family);
  }

  void add(const std::vector<Finding>& findings) {
    result_.findings.insert(result_.findings.end(), findings.begin(), findings.end());
  }

  const KernelRules& kernel_rules_;
  ParameterRules parameter_rules_;
  FamilyBounds built_in_;
  std::map<fs::path, FamilyBounds> trees_;
  std::set<fs::path> searched_;
  std::set<fs::path> checked_;
  std::vector<TablePlace> places_;
  Validation result_;
};

}  // namespace

int Validation::count(Severity severity) const {
  return static_cast<int>(std::ranges::count(findings, severity, &Finding::severity));
}

Validation validate_tables(const std::vector<fs::path>& paths, const KernelRules& kernel_rules) {
  TreeValidator validator(kernel_rules);
  try {
    for (const fs::path& path : paths) validator.visit(path);
  } catch (const fs::filesystem_error& error) {
    throw UsageError("cannot search {}: {}", escape_controls(error.path1().string()), error.code().message());
  }
  return std::move(validator).finish(paths.empty() ? fs::path() : paths.front());
}

}  // namespace tilesweep
