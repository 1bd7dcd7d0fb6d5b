#include "configs/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <vector>

#include "support/error.h"

namespace tilesweep {
namespace {

constexpr std::string_view kDigits = "0123456789";

bool made_of(std::string_view text, std::string_view characters) {
  return !text.empty() && text.find_first_not_of(characters) == std::string_view::npos;
}

bool is_arch(std::string_view text) {
  // AITER's name for an NVIDIA GPU.
  if (made_of(text, kDigits)) return text.size() == 2 || text.size() == 3;
  return text == "cpu" || (text.starts_with("sm") && made_of(text.substr(2), kDigits)) ||
         (text.starts_with("gfx") && made_of(text.substr(3), "0123456789abcdef"));
}

// Removes and returns what comes before the first '-'.
std::string_view take_part(std::string_view& text) {
  const std::string_view part = text.substr(0, text.find('-'));
  text.remove_prefix(std::min(text.size(), part.size() + 1));
  return part;
}

// N-K, B-N-K, or a fused family's N8-N16-K.
bool is_suffix(std::string_view text) {
  if (text.ends_with('-')) return false;
  std::string letters;
  while (!text.empty()) {
    const std::string_view part = take_part(text);
    const std::size_t equals = part.find('=');
    if (equals == std::string_view::npos || equals == 0) return false;
    const std::string_view value = part.substr(equals + 1);
    if (!made_of(value, kDigits) || value.starts_with('0')) return false;
    const bool fused = part.starts_with('N') && made_of(part.substr(1, equals - 1), kDigits);
    if (equals > 1 && !fused) return false;
    letters += fused ? '-' : part.front();
  }
  return letters == "NK" || letters == "BNK" ||
         (letters.ends_with('K') && made_of(std::string_view(letters).substr(0, letters.size() - 1), "-"));
}

std::string fields_suffix(const ProblemKey& fields) {
  std::string suffix;
  for (const auto& [name, value] : fields.fields()) suffix += fmt::format("-{}={}", name, value);
  return suffix;
}

// Removes the fields after K from a suffix and returns them, if they are spelt as shape_suffix spells them.
ProblemKey take_other_fields(std::string_view& suffix) {
  const std::size_t start = suffix.find('-', std::min(suffix.find("-K="), suffix.size()) + 1);
  if (start == std::string_view::npos) return {};
  std::string text(suffix.substr(start));
  std::ranges::replace(text, '-', ' ');
  try {
    // With an N beside them, only the fields that have no column are left.
    ProblemKey fields = table_shape(ProblemKey::parse("N=1" + text)).other_fields;
    if (fields_suffix(fields) != suffix.substr(start)) return {};
    suffix = suffix.substr(0, start);
    return fields;
  } catch (const UsageError&) {
    return {};
  }
}

// Reads "<FAMILY>[-<suffix>]" into `name`.
bool read_family_and_suffix(std::string_view text, Loader loader, TableName& name) {
  const std::size_t equals = text.find('=');
  const std::size_t end = equals == std::string_view::npos ? equals : text.rfind('-', equals);
  name.set.family = text.substr(0, end);
  if (end != std::string_view::npos) name.suffix = text.substr(end + 1);
  std::string_view extents = name.suffix;
  if (loader == Loader::tilesweep) name.other_fields = take_other_fields(extents);
  return is_family_name(name.set.family) && (extents.empty() || is_suffix(extents));
}

std::optional<TableName> parse_nested_name(const std::filesystem::path& folder, const std::string& stem,
                                           Loader loader) {
  const std::filesystem::path backend = folder.parent_path().parent_path();
  const std::filesystem::path arch = backend.parent_path();
  TableName name{arch.parent_path(),
                 {Layout::nested, arch.filename(), backend.filename(), folder.filename()}};
  if (folder.parent_path().filename() != "gemm" || !is_arch(name.set.arch)) return std::nullopt;
  if (stem != "DEFAULT" && (!read_family_and_suffix(stem, loader, name) || name.suffix.empty()))
    return std::nullopt;
  if (family_folder(name.set.family) != folder.filename()) return std::nullopt;
  return name;
}

}  // namespace

std::string TableSet::file(std::string_view suffix) const {
  const std::string stem = suffix.empty() ? family : fmt::format("{}-{}", family, suffix);
  if (layout == Layout::flat) {
    return fmt::format("gemm/{}{}{}-{}.json", backend, backend.empty() ? "" : "/", arch, stem);
  }
  return fmt::format("{}/{}/gemm/{}/{}.json", arch, backend, family_folder(family),
                     suffix.empty() ? "DEFAULT" : stem);
}

bool is_family_name(std::string_view text) {
  return made_of(family_folder(text), "abcdefghijklmnopqrstuvwxyz0123456789_");
}

std::string family_folder(std::string_view family) {
  std::string folder(family);
  for (char& c : folder) c = c == '-' ? '_' : static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return folder;
}

std::string shape_suffix(const TableShape& shape, std::int64_t b) {
  return fmt::format("{}N={}-K={}{}", b == 0 ? "" : fmt::format("B={}-", b), shape.n, shape.k,
                     fields_suffix(shape.other_fields));
}

bool is_present(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::symlink_status(path, error).type() != std::filesystem::file_type::not_found;
}

std::optional<TableSet> find_table_set(const std::filesystem::path& root, const std::string& arch,
                                       const std::string& family, const std::string& backend) {
  std::vector<TableSet> sets;
  if (backend.empty()) {
    for (const auto usual : kUsualBackends)
      sets.push_back({Layout::nested, arch, std::string(usual), family});
  } else {
    sets = {{Layout::nested, arch, backend, family}, {Layout::flat, arch, backend, family}};
  }
  sets.push_back({Layout::flat, arch, {}, family});
  for (const TableSet& set : sets) {
    if (is_present(root / set.file())) return set;
  }
  return std::nullopt;
}

std::filesystem::path tree_root(const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  std::error_code error;
  const fs::path whole = fs::canonical(folder, error);
  const auto is_nested_arch = [&](const fs::path& path) {
    return is_arch(path.filename().string()) &&
           std::ranges::any_of(kUsualBackends, [&](std::string_view backend) {
             return fs::is_directory(path / backend / "gemm", error);
           });
  };
  // A folder that holds a tree is its root, whatever its own name and place.
  const bool has_gemm = fs::is_directory(whole / "gemm", error);
  if (has_gemm && !is_nested_arch(whole.parent_path())) return folder;
  for (fs::directory_iterator entry(whole, error), end; entry != end; entry.increment(error)) {
    if (is_nested_arch(entry->path())) return folder;
  }
  fs::path above = whole;
  for (int up = 0; up < 4; ++up, above = above.parent_path()) {
    if (is_nested_arch(above)) return above.parent_path();
  }
  return whole.filename() == "gemm" ? whole.parent_path() : folder;
}

std::optional<TableName> parse_table_name(const std::filesystem::path& path, Loader loader) {
  if (path.extension() != ".json") return std::nullopt;
  const std::filesystem::path folder = path.parent_path();
  const std::string stem = path.stem();
  if (auto nested = parse_nested_name(folder, stem, loader)) return nested;

  TableName name;
  std::string_view rest = stem;
  name.set.arch = take_part(rest);
  if (!is_arch(name.set.arch) || !read_family_and_suffix(rest, loader, name)) return std::nullopt;
  if (folder.filename() == "gemm") {
    name.root = folder.parent_path();
  } else if (in_table_folder(path)) {
    name.root = folder.parent_path().parent_path();
    name.set.backend = folder.filename();
  }
  return name;
}

bool in_table_folder(const std::filesystem::path& path) {
  const std::filesystem::path folder = path.parent_path();
  return folder.filename() == "gemm" || folder.parent_path().filename() == "gemm";
}

}  // namespace tilesweep
