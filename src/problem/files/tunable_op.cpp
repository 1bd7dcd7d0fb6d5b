// PyTorch's TunableOp files, tuned or untuned. A row is "<operator>_<types>_<layout>,<layout>_m_n_k[_...]".
#include <algorithm>
#include <span>

#include "problem/extents.h"
#include "problem/files/line_formats.h"
#include "problem/text.h"
#include "support/error.h"

namespace tilesweep {
namespace {

// Type names hold underscores too, as in "Float8_e4m3fn_Float8_e4m3fn_BFloat16", but start with a capital.
std::vector<std::string> operator_types(std::span<const std::string_view> words) {
  std::vector<std::string> types;
  for (const std::string_view word : words) {
    if (!types.empty() && (word.starts_with('e') || word.starts_with('x'))) {
      types.back().append("_").append(word);
    } else {
      types.emplace_back(word);
    }
  }
  return types;
}

Shape tunable_op(std::string_view name, std::string_view parameters) {
  const std::vector<std::string_view> words = split_at(name, "_");
  const std::vector<std::string_view> values = split_at(parameters, "_");
  if (words.size() < 3 || !words.front().ends_with("TunableOp") || values.size() < 4) {
    throw UsageError("expected a row such as GemmTunableOp_Half_TN,tn_4096_24_1024");
  }
  const auto value_after = [&](std::string_view key) {
    const auto found = std::find(values.begin(), values.end() - 1, key);
    return found == values.end() - 1 ? std::string_view() : *(found + 1);
  };

  // Column-major: their n counts our rows.
  Shape shape{.m = parse_extent(values[2], "n"),
              .n = parse_extent(values[1], "m"),
              .k = parse_extent(values[3], "k")};
  const std::string_view kind = words.front();
  const std::vector<std::string> types = operator_types(std::span(words).subspan(1, words.size() - 2));
  if (kind == "ScaledGemmTunableOp" && types.size() == 3) {
    shape.set_types(types[1], types[0], types[2]);
    if (shape.inputs == Inputs::fp8 && value_after("rw") == "1") shape.inputs = Inputs::fp8_row_scaled;
    shape.bias = !value_after("bias").empty() && value_after("bias") != "None";
  } else if (kind == "GemmTunableOp" || kind == "GemmAndBiasTunableOp" ||
             kind == "GemmStridedBatchedTunableOp") {
    shape.set_types(types.front(), types.front(), types.back());
    shape.bias = kind == "GemmAndBiasTunableOp";
  } else {
    shape.unservable = fmt::format("no family computes {}", excerpt(name));
  }
  shape.set_blas_layout(values[0]);
  if (kind == "GemmStridedBatchedTunableOp") shape.set_batch(parse_extent(value_after("B"), "the batch, B,"));
  return shape;
}

}  // namespace

std::optional<Shape> read_tunable_op(std::string_view line) {
  const std::size_t first = line.find_first_of(",;\t");
  std::vector<std::string> fields = csv_fields(line, first == std::string_view::npos ? ',' : line[first]);
  fields.resize(2);
  return fields[0] == "Validator" ? std::nullopt : std::optional(tunable_op(fields[0], fields[1]));
}

}  // namespace tilesweep
