#pragma once

#include "helpers/testing.h"
#include "problem/files/shape_file.h"

namespace tilesweep {

inline std::vector<Shape> shapes_in(const std::string& text) {
  std::vector<Shape> shapes;
  for (const ListedShape& listed : parse_shape_file(text)) shapes.push_back(listed.shape);
  return shapes;
}

inline Shape only_shape(const std::string& text) {
  const std::vector<Shape> shapes = shapes_in(text);
  REQUIRE(shapes.size() == 1);
  return shapes.front();
}

}  // namespace tilesweep
