#include "problem/shape_file.h"

#include <set>

#include "problem/shape_formats.h"
#include "support/error.h"

namespace tilesweep {

std::vector<Shape> parse_shape_file(std::string_view text) {
  const auto holds = [&](std::string_view part) { return text.find(part) != std::string_view::npos; };
  if (holds({"\0", 1})) throw UsageError("this is binary or UTF-16; save it as UTF-8 text, such as CSV");

  std::vector<Shape> shapes;
  const auto by_shape = [&](std::size_t a, std::size_t b) { return shapes[a] < shapes[b]; };
  std::set<std::size_t, decltype(by_shape)> distinct(by_shape);
  const ShapeSink sink = [&](Shape shape) {
    shapes.push_back(std::move(shape));
    if (!distinct.insert(shapes.size() - 1).second) shapes.pop_back();
    if (shapes.size() > kMaxDistinctShapes) {
      throw UsageError("more than the limit of {} distinct shapes", kMaxDistinctShapes);
    }
  };
  if (holds("hipblaslt-bench ")) {
    read_hipblaslt_log(text, sink);
  } else if (holds("TunableOp_") || text.starts_with("Validator,")) {
    read_tunable_ops(text, sink);
  } else {
    read_shape_table(text, sink);
  }
  return shapes;
}

}  // namespace tilesweep
