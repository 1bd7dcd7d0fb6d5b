#include "configs/bounds.h"

#include <algorithm>
#include <functional>

#include "configs/document.h"
#include "configs/names.h"
#include "support/embedded.h"
#include "support/error.h"
#include "support/files.h"

namespace tilesweep {

std::span<const EmbeddedFile> bounds_files();

bool valid_bounds(const Bounds& bounds) {
  constexpr std::size_t kMostBounds = 512;
  constexpr std::int64_t kLargestBound = std::int64_t{1} << 31;
  return !bounds.empty() && bounds.size() <= kMostBounds && bounds.front() >= 1 &&
         bounds.back() <= kLargestBound &&
         std::ranges::adjacent_find(bounds, std::greater_equal()) == bounds.end();
}

std::optional<Bounds> bounds_from_json(const nlohmann::json& list) {
  if (!list.is_array() ||
      !std::all_of(list.begin(), list.end(), std::mem_fn(&nlohmann::json::is_number_integer))) {
    return std::nullopt;
  }
  auto bounds = list.get<Bounds>();
  if (!valid_bounds(bounds)) return std::nullopt;
  return bounds;
}

FamilyBounds::FamilyBounds() {
  add(std::string(kBoundsFileName), std::string(embedded_text(bounds_files(), kBoundsFileName)));
}

FamilyBounds::FamilyBounds(const std::filesystem::path& root) : FamilyBounds() {
  const std::filesystem::path file = root / kBoundsFileName;
  if (is_present(file)) add(file.string(), read_file(file, kMaxTableBytes));
}

const Bounds& FamilyBounds::of(std::string_view family) const {
  const auto found = by_folder_.find(family_folder(family));
  return found == by_folder_.end() ? standard_bounds() : found->second;
}

void FamilyBounds::add(const std::string& file, const std::string& text) {
  Document document = parse_document(text);
  if (!document.faults.empty()) {
    document.faults.back().file = file;
    throw UsageError("{}", document.faults.back().text());
  }
  if (!document.root.is_object()) throw UsageError("{} must map family names to their bounds", file);
  for (const auto& item : document.root.items()) {
    if (item.key().starts_with('_')) continue;
    auto bounds = bounds_from_json(item.value());
    if (!bounds) {
      throw UsageError("{}:{}: the bounds of {} must be {}", file, document.line_of(item.key()),
                       escape_controls(item.key()), kBoundsRule);
    }
    by_folder_[family_folder(item.key())] = std::move(*bounds);
  }
}

}  // namespace tilesweep
