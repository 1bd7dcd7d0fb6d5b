// The hipblaslt-bench command lines that HIPBLASLT_LOG_MASK=32 prints, among whatever else a program logs.
#include <algorithm>

#include "problem/extents.h"
#include "problem/shape_formats.h"
#include "problem/text.h"
#include "support/error.h"

namespace tilesweep {
namespace {

Shape bench_command(std::string_view command) {
  std::vector<std::string_view> words = split_at(command, " \t=");
  std::erase(words, std::string_view());
  const auto has = [&](std::string_view flag) { return std::ranges::find(words, flag) != words.end(); };
  const auto value = [&](std::string_view flag, std::string_view otherwise = {}) {
    const auto found = std::find(words.begin(), words.end() - 1, flag);
    return found == words.end() - 1 ? otherwise : *(found + 1);
  };

  // Column-major: their n counts our rows, and their A is our W.
  Shape shape{.m = parse_extent(value("-n", value("--sizen")), "-n"),
              .n = parse_extent(value("-m", value("--sizem")), "-m"),
              .k = parse_extent(value("-k", value("--sizek")), "-k"),
              .bias = has("--bias_vector")};
  const std::string_view precision = value("--precision", value("-r"));
  shape.set_types(value("--b_type", precision), value("--a_type", precision),
                  value("--d_type", value("--c_type", precision)));
  for (const std::string_view scale : {value("--scaleA", "0"), value("--scaleB", "0")}) {
    if (scale == "1" || scale == "2" || scale == "s" || scale == "v") {
      if (shape.inputs == Inputs::fp8) shape.inputs = Inputs::fp8_row_scaled;
    } else if (scale != "0" && shape.unservable.empty()) {
      shape.unservable = fmt::format("no family has hipBLASLt's scale mode {}", excerpt(scale));
    }
  }
  if (has("--transA") || has("--transB")) {
    shape.set_blas_layout(fmt::format("{}{}", value("--transA", "N"), value("--transB", "N")));
  }
  shape.set_batch(parse_extent(value("--batch_count", "1"), "--batch_count"));
  if (has("--grouped_gemm")) shape.unservable = "hipBLASLt's grouped GEMM has a shape for each group";
  return shape;
}

}  // namespace

void read_hipblaslt_log(std::string_view text, const ShapeSink& sink) {
  std::string command;
  for_each_text_line(text, [&](std::string_view line) {
    line = trim_blanks(line);
    if (command.empty()) {
      const std::size_t start = line.find("hipblaslt-bench");
      if (start == std::string_view::npos || line.starts_with('#')) return;
      line.remove_prefix(start);
    }
    command += line;
    if (command.size() > kMaxLineBytes) throw UsageError("longer than the limit of {} bytes", kMaxLineBytes);
    if (command.ends_with('\\')) {
      command.back() = ' ';
      return;
    }
    sink(bench_command(command));
    command.clear();
  });
  if (!command.empty()) throw UsageError("the last command is cut off after a backslash");
}

}  // namespace tilesweep
