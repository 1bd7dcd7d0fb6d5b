// Which bounds a family's loader asks for.
#pragma once

#include <filesystem>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "configs/buckets.h"

namespace tilesweep {

// At the root of a tree, it maps family names to their bounds.
inline constexpr std::string_view kBoundsFileName = "m-bounds.json";
inline constexpr std::string_view kBoundsRule = "a list of 1 to 512 ascending whole numbers from 1 to 2^31";

// Whether they follow kBoundsRule.
bool valid_bounds(const Bounds& bounds);
std::optional<Bounds> bounds_from_json(const nlohmann::json& list);

class FamilyBounds {
 public:
  // The built-in exceptions to the standard bounds.
  FamilyBounds();
  // Those and the tree's own. Throws UsageError if its bounds file is broken.
  explicit FamilyBounds(const std::filesystem::path& root);

  // `family` is a name, or the name of its folder in the nested layout.
  const Bounds& of(std::string_view family) const;

 private:
  void add(const std::string& file, const std::string& text);

  std::map<std::string, Bounds> by_folder_;
};

}  // namespace tilesweep
