#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>

namespace tilesweep {

// "Batch_Count" gives "batchcount": letter case and separators vary with who wrote a file.
std::string bare_name(std::string_view name);

// The named values of one entry of a log. Names are kept as bare_name gives them, and a repeated name keeps
// its first value.
class Fields {
 public:
  // From "M: 16, transA='T' rows=64".
  static Fields of_pairs(std::string_view text);
  // From "-m 16 --transA=T --bias_vector". A flag that stands alone is "true".
  static Fields of_flags(std::string_view text);

  void add(std::string_view name, std::string_view value);
  // The value of the first of these names that has one, or else `otherwise`.
  std::string_view get(std::initializer_list<std::string_view> names, std::string_view otherwise = {}) const;
  // Throws UsageError, which uses the first name, if it is absent or no extent.
  std::int64_t extent(std::initializer_list<std::string_view> names) const;
  // Whether it is present, and neither 0, false nor none.
  bool is_on(std::string_view name) const;

 private:
  std::map<std::string, std::string> values_;
};

}  // namespace tilesweep
