// The formats of shape files. Each reader hands every row to a sink, and throws UsageError that names the
// line of a bad one.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "problem/shape.h"

namespace tilesweep {

using ShapeSink = std::function<void(Shape)>;

// A table with the columns M, N and K. The miss log is one.
void read_shape_table(std::string_view text, const ShapeSink& sink);
void read_tunable_ops(std::string_view text, const ShapeSink& sink);
void read_hipblaslt_log(std::string_view text, const ShapeSink& sink);

// The fields of a line of CSV, without quotes and padding. A run of spaces counts as one delimiter.
std::vector<std::string> csv_fields(std::string_view line, char delimiter);

}  // namespace tilesweep
