#include "problem/files/blas_call.h"

#include <fmt/format.h>

#include <map>

#include "problem/text.h"
#include "support/regex.h"

namespace tilesweep {
namespace {

// BLAS gives a type one letter, in a function's name or as the bench's precision.
std::string_view spelt_out(std::string_view type) {
  static const std::map<std::string_view, std::string_view> letters{
      {"h", "f16_r"}, {"s", "f32_r"}, {"d", "f64_r"}, {"c", "f32_c"}, {"z", "f64_c"}};
  const auto found = letters.find(type);
  return found == letters.end() ? type : found->second;
}

void set_blas_types(Shape& shape, const Fields& call, std::string_view function) {
  const std::string_view precision =
      spelt_out(call.get({"precision", "r"}, function.find("gemm") == 1 ? function.substr(0, 1) : ""));
  shape.set_types(call.get({"b_type", "input_type"}, precision),
                  call.get({"a_type", "input_type"}, precision),
                  call.get({"d_type", "c_type", "output_type"}, precision));
}

void set_blas_scales(Shape& shape, const Fields& call) {
  static const Regex whole_rows("(?i)^(0|1|2|s|v|none|false|true|scalar|vector|scalar_32f|outer_vec_32f)$");
  const std::string_view a = call.get({"scalea"}, "0");
  const std::string_view b = call.get({"scaleb"}, "0");
  const bool blocks = a == "BLK128x128_32F" && b == "VEC128_32F";
  if (!shape.unservable.empty()) return;
  if (!blocks && !(whole_rows.matches(a) && whole_rows.matches(b))) {
    shape.unservable = fmt::format("no family has the scale mode {}", excerpt(whole_rows.matches(a) ? b : a));
  } else if (shape.inputs == Inputs::fp8 && (call.is_on("scalea") || call.is_on("scaleb"))) {
    shape.inputs = blocks ? Inputs::fp8_block_scaled : Inputs::fp8_row_scaled;
  }
}

}  // namespace

std::optional<Shape> blas_call_shape(const Fields& call) {
  static const Regex general("^(matmul|[hsdcz]?gemm(_strided)?(_batched)?(_ex3?)?(_64)?)$");
  static const Regex other_product("mm|mv|syr2?k|her2?k");
  std::string_view function = call.get({"rocblas_function", "function", "f"}, "matmul");
  if (function.starts_with("rocblas_")) function.remove_prefix(function.find('_') + 1);
  if (!general.matches(function)) {
    if (!other_product.matches(function)) return std::nullopt;
    return Shape{.unservable = fmt::format("no family computes {}", excerpt(function))};
  }
  if (call.is_on("grouped_gemm"))
    return Shape{.unservable = "a grouped BLAS call has a shape for each group"};

  // Their n counts our rows, and their A is our W.
  Shape shape{.m = call.extent({"n", "sizen"}),
              .n = call.extent({"m", "sizem"}),
              .k = call.extent({"k", "sizek"}),
              .bias = call.is_on("bias_vector")};
  set_blas_types(shape, call, function);
  set_blas_scales(shape, call);
  shape.set_blas_layout(
      fmt::format("{}{}", call.get({"transa", "transposea"}, "N"), call.get({"transb", "transposeb"}, "N")));
  if (!call.get({"batch_count"}).empty()) shape.set_batch(call.extent({"batch_count"}));
  return shape;
}

}  // namespace tilesweep
