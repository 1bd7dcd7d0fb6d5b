// The formats in which one line describes a product without the help of a header.
#pragma once

#include <optional>
#include <string_view>

#include "problem/shape.h"
#include "support/regex.h"

namespace tilesweep {

struct LineFormat {
  Regex marker;
  // Null for a line that names no product. Throws UsageError for a damaged one.
  std::optional<Shape> (*read)(std::string_view line);
  bool is_log = true;  // Whether such lines stand among whatever else a program prints.
};

// Null if it has none of them.
const LineFormat* format_of_line(std::string_view line);

// Whether a line of no known format seems to describe a product all the same.
bool mentions_product(std::string_view line);

std::optional<Shape> read_tunable_op(std::string_view line);
std::optional<Shape> read_matrix_descriptors(std::string_view line);

// Throws UsageError if `start` is there twice, as when two processes write to one log at once.
void require_one_entry(std::string_view line, std::string_view start);

}  // namespace tilesweep
