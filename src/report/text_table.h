#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tilesweep {

// Aligned columns for a terminal:
//   TextTable table({{"shape"}, {"time us", Align::right}});
//   table.add_row({"16x4096x4096", "12.3"});
//   fmt::print("{}", table.text());
enum class Align : std::uint8_t { left, right };

class TextTable {
 public:
  struct Column {
    std::string heading;
    Align align = Align::left;
  };

  explicit TextTable(std::vector<Column> columns);

  // Cells that are left out at the end are blank.
  void add_row(std::vector<std::string> cells);
  // The headings and the rows, each ending in a newline.
  std::string text() const;

 private:
  std::vector<Column> columns_;
  std::vector<std::vector<std::string>> rows_;
};

// The text with each control character replaced by a space, so that it cannot break a line or steer a
// terminal.
std::string printable(std::string_view text);

// A config's JSON as "BLOCK_SIZE_M=64 num_stages=4".
std::string config_summary(std::string_view config);

}  // namespace tilesweep
