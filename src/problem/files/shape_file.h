#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "problem/shape.h"

namespace tilesweep {

inline constexpr std::size_t kMaxShapeFileBytes = std::size_t{64} << 20;
inline constexpr std::size_t kMaxDistinctShapes = 1'000'000;

struct ListedShape {
  Shape shape;            // Where its sizes are not known, they are 0 and it is unservable.
  std::size_t lines = 0;  // How many name it.
};

// The distinct shapes, in their order, of a list, a log, or several joined. The contents tell the formats.
// Throws UsageError for a bad row of a list, and for a file of which nothing can be read.
std::vector<ListedShape> parse_shape_file(std::string_view text);

}  // namespace tilesweep
