#include "export/tree_owner.h"

#include <fmt/ranges.h>

#include <set>

#include "configs/nearest/nearest_name.h"
#include "configs/table.h"
#include "families/family.h"
#include "problem/text.h"
#include "support/error.h"

namespace tilesweep {
namespace {

// Nothing for a file that is no table, or that may be anybody's, as a hand-written one of a user's family
// may.
std::optional<Library> owner_of_file(const std::filesystem::path& root, const std::filesystem::path& file) {
  const std::filesystem::path path = root / file;
  if (const std::optional<NearestName> name = NearestName::parse(path)) {
    if (!file.has_parent_path()) return name->library;
    return *file.begin() == "configs" && name->library == Library::sglang ? std::optional(Library::sglang)
                                                                          : std::nullopt;
  }
  const std::optional<TableName> name = parse_table_name(file, Loader::tilesweep);
  if (!name || !name->root || !name->root->empty()) return std::nullopt;
  const Table table(path.string(), read_document(path), standard_bounds());
  if (table.written_by_tilesweep()) return Library::tilesweep;
  const bool shares_name = find_family(name->set.family) != nullptr && table.readable();
  if (table.meta().library == Library::aiter || (shares_name && !is_own_table(table, name->set)))
    return Library::aiter;
  return std::nullopt;
}

}  // namespace

Library library_to_export(std::span<const Run> runs, const ExportRequest& request) {
  std::set<Library> present;
  for (const Run& run : runs) present.insert(FamilyName::parse(run.family).library);
  if (request.library) {
    if (!present.contains(*request.library))
      throw UsageError("the database has no results for {}'s kernels", library_title(*request.library));
    present = {*request.library};
  }
  if (request.nearest_layout) {
    if (present.contains(Library::vllm)) return Library::vllm;
    if (present == std::set{Library::aiter})
      throw UsageError("AITER's kernels need --layout flat or nested, which its loader reads");
    return Library::tilesweep;
  }
  if (request.layout && present.erase(Library::vllm) > 0 && present.empty())
    throw UsageError("vLLM's kernels need --layout vllm or sglang, which their loaders read");
  if (present.size() <= 1) return present.empty() ? Library::tilesweep : *present.begin();
  std::vector<std::string> options;
  options.reserve(present.size());
  for (const Library library : present) options.push_back(fmt::format("--library {}", library_id(library)));
  throw UsageError("the database has several libraries' kernels, and each needs a tree of its own: give {}",
                   alternatives(options));
}

void check_tree_owner(const std::filesystem::path& root, Library library) {
  namespace fs = std::filesystem;
  constexpr int kDeepestFile = 4;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(root, fs::directory_options::skip_permission_denied, error),
       end;
       entry != end; entry.increment(error)) {
    if (entry.depth() == kDeepestFile) entry.disable_recursion_pending();
    if (entry->path().extension() != ".json" || !entry->is_regular_file(error)) continue;
    const std::optional<Library> owner = owner_of_file(root, entry->path().lexically_relative(root));
    // vLLM's own folders have files in SGLang's spelling, and neither loader sees the other's.
    if (!owner || owner == library || (takes_nearest_m(*owner) && takes_nearest_m(library))) continue;
    throw UsageError(
        "nothing was exported: {} is for another library's kernels, {}'s; export to a tree of its own",
        escape_controls(entry->path().string()), library_title(*owner));
  }
}

}  // namespace tilesweep
