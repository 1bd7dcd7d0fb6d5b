// Where tables lie in a tree, and which of them a loader opens.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "problem/columns.h"

namespace tilesweep {

enum class Layout : std::uint8_t {
  flat,    // gemm/[<backend>/]<arch>-<FAMILY>[-<suffix>].json
  nested,  // <arch>/<backend>/gemm/<family folder>/{DEFAULT,<FAMILY>-<suffix>}.json
};

// The back ends that a lookup tries, in this order, when it is given none.
inline constexpr std::string_view kUsualBackends[] = {"triton", "gluon"};

// One family's tables for one architecture and back end: a default file and the specialised ones beside it.
struct TableSet {
  Layout layout = Layout::flat;
  std::string arch;
  std::string backend;  // Empty directly under gemm/.
  std::string family;

  // The path from the root of the tree to the file with this suffix, or with none to the default file.
  std::string file(std::string_view suffix = {}) const;
  bool operator==(const TableSet&) const = default;
};

// Whether it is letters, digits, '-' and '_'.
bool is_family_name(std::string_view text);
// "GEMM-A16W16" gives "gemm_a16w16".
std::string family_folder(std::string_view family);
// "N=n-K=k", or "B=b-N=n-K=k" if `b` is not 0, and then "-NAME=VALUE" for each of the shape's other fields.
std::string shape_suffix(const TableShape& shape, std::int64_t b = 0);

// Whether anything has this name. A broken link or an unreadable folder counts, so that reading it fails
// instead of a lookup passing on to another file.
bool is_present(const std::filesystem::path& path);

// The set that a loader uses: the first that has a default file. `backend` may be empty.
std::optional<TableSet> find_table_set(const std::filesystem::path& root, const std::string& arch,
                                       const std::string& family, const std::string& backend);

// The root of the tree that `folder` is, or is an inner folder of: "tables/gemm" gives "tables".
std::filesystem::path tree_root(const std::filesystem::path& folder);

// What a table's path says about it.
struct TableName {
  std::optional<std::filesystem::path> root;  // Absent if the file is in no place that a loader searches.
  TableSet set;                               // The family of a nested default file is its folder's name.
  std::string suffix;
  ProblemKey other_fields;  // Those at the end of the suffix.
};

// Whose loader a name is read for. Only ours asks for fields after K.
enum class Loader : bool { any, tilesweep };

// The inverse of `root / set.file(suffix)`. Gives nothing for a name that the loader never asks for.
std::optional<TableName> parse_table_name(const std::filesystem::path& path, Loader loader = Loader::any);
// Whether the file is in gemm/ or in a folder directly under it.
bool in_table_folder(const std::filesystem::path& path);

}  // namespace tilesweep
