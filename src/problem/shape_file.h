#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "problem/shape.h"

namespace tilesweep {

inline constexpr std::size_t kMaxShapeFileBytes = std::size_t{64} << 20;
inline constexpr std::size_t kMaxDistinctShapes = 1'000'000;

// The distinct shapes, in their order, of a CSV list, a miss log, a TunableOp file or a hipBLASLt log. The
// contents tell which it is. Throws UsageError.
std::vector<Shape> parse_shape_file(std::string_view text);

}  // namespace tilesweep
