// The traces of cuBLASLt and hipBLASLt, which describe each matrix of a call as it lies in memory:
//   Adesc=[type=R_16BF rows=64 cols=96 ld=64] Bdesc=[...] Ddesc=[...] computeDesc=[transa=OP_T ...]
// cuBLASLt leaves out every attribute that has its default value.
#include "problem/files/blas_call.h"
#include "problem/files/line_formats.h"
#include "support/error.h"

namespace tilesweep {
namespace {

Fields descriptor(std::string_view line, std::string_view name) {
  const std::size_t start = line.find(fmt::format("{}=[", name));
  const std::size_t end = line.find(']', start);
  if (end == std::string_view::npos) throw UsageError("{} is missing or cut off", name);
  return Fields::of_pairs(line.substr(start, end - start));
}

bool is_row_major(const Fields& matrix) { return matrix.get({"order"}).ends_with("ORDER_ROW"); }

bool is_tiled(const Fields& matrix) {
  return !is_row_major(matrix) && !matrix.get({"order"}, "ORDER_COL").ends_with("ORDER_COL");
}

}  // namespace

std::optional<Shape> read_matrix_descriptors(std::string_view line) {
  if (line.find("MatrixTransform") != std::string_view::npos) return std::nullopt;
  require_one_entry(line, "Adesc=");
  const Fields a = descriptor(line, "Adesc");
  const Fields b = descriptor(line, "Bdesc");
  const Fields d = descriptor(line, "Ddesc");
  const Fields operation = descriptor(
      line, line.find("operationDesc=") == std::string_view::npos ? "computeDesc" : "operationDesc");
  const auto transposed = [&](std::string_view name) { return operation.get({name}, "OP_N") != "OP_N"; };

  // A row-major D is the column-major result of the call with its operands exchanged and transposed.
  const bool exchanged = is_row_major(d);
  Fields call;
  call.add(exchanged ? "n" : "m", d.get({"rows"}));
  call.add(exchanged ? "m" : "n", d.get({"cols"}));
  call.add("k", a.get({transposed("transa") ? "rows" : "cols"}));
  const auto add_operand = [&](const Fields& matrix, char logged_as, char used_as) {
    const bool flipped = transposed(fmt::format("trans{}", logged_as)) != (is_row_major(matrix) != exchanged);
    call.add(fmt::format("trans{}", used_as), flipped ? "T" : "N");
    call.add(fmt::format("{}_type", used_as), matrix.get({"type"}));
    call.add(fmt::format("scale{}", used_as), operation.get({fmt::format("{}scalemode", logged_as)}));
  };
  add_operand(a, 'a', exchanged ? 'b' : 'a');
  add_operand(b, 'b', exchanged ? 'a' : 'b');
  call.add("d_type", d.get({"type"}));
  call.add("batch_count", d.get({"batch_count"}, a.get({"batch_count"})));
  if (operation.get({"epilogue"}).find("BIAS") != std::string_view::npos) call.add("bias_vector", "true");

  std::optional<Shape> shape = blas_call_shape(call);
  if (is_tiled(a) || is_tiled(b) || is_tiled(d)) shape->unservable = "no family reads a tiled matrix order";
  return shape;
}

}  // namespace tilesweep
