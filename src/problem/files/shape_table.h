#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "problem/shape.h"

namespace tilesweep {

// Reads the rows under a header that has the columns M, N and K.
class ShapeTable {
 public:
  // Null if the line is no such header. Throws UsageError for one that is ambiguous.
  static std::optional<ShapeTable> with_header(std::string_view line);

  // Whether it holds results of hipblaslt-bench or rocblas-bench, whose M is our N.
  bool is_column_major() const { return column_major_; }
  // Whether the line has numbers under M, N and K.
  bool has_sizes(std::string_view line) const;
  // Whether the line has fields enough, and numbers among them, to be a row or a damaged one.
  bool resembles_row(std::string_view line) const;
  // Throws UsageError.
  std::optional<Shape> row(std::string_view line) const;

 private:
  enum class Column : std::uint8_t;

  static std::optional<Column> column_titled(std::string_view title);
  void find_orientation();
  std::vector<std::string> cells_of(std::string_view line) const;
  std::string_view cell(const std::vector<std::string>& cells, Column column) const;
  Shape row_major_shape(const std::vector<std::string>& cells) const;

  char delimiter_ = ',';
  std::vector<std::string> titles_;
  std::map<Column, std::size_t> positions_;
  bool column_major_ = false;
};

}  // namespace tilesweep
