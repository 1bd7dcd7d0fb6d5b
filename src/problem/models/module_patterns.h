#pragma once

#include <chrono>
#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "support/regex.h"

namespace tilesweep {

// A list of module names and patterns from a quantization_config. In either syntax, "re:" starts a regular
// expression that must match at the start of a name.
class ModulePatterns {
 public:
  enum class Syntax : std::uint8_t {
    // compressed-tensors': any other entry is a whole name.
    exact,
    // Every other maker's: an entry is any run of a name's parts, and may hold * or be a regular expression.
    loose,
  };

  explicit ModulePatterns(Syntax syntax) : syntax_(syntax) {}

  // Throws UsageError for a malformed regular expression.
  void add(std::string entry);
  // Whether an entry that is no pattern covers the module.
  bool lists(std::string_view module) const;
  // Whether any entry does. Both throw UsageError once matching has taken too long.
  bool covers(std::string_view module) const;

 private:
  void check_time() const;

  Syntax syntax_;
  std::set<std::string, std::less<>> names_;
  std::vector<Regex> patterns_;
  std::chrono::steady_clock::time_point created_ = std::chrono::steady_clock::now();
};

}  // namespace tilesweep
