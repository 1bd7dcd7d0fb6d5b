#include "problem/shape.h"

#include <fmt/format.h>

#include <map>

#include "problem/text.h"

namespace tilesweep {

std::optional<DType> recognise_dtype(std::string_view name) {
  using enum DType;
  static const std::map<std::string_view, DType> known{{"bf16", bf16},
                                                       {"bfloat16", bf16},
                                                       {"fp16", fp16},
                                                       {"f16", fp16},
                                                       {"float16", fp16},
                                                       {"half", fp16},
                                                       {"fp32", fp32},
                                                       {"f32", fp32},
                                                       {"float32", fp32},
                                                       {"float", fp32},
                                                       {"fp8", fp8},
                                                       {"f8", fp8},
                                                       {"f8_fnuz", fp8},
                                                       {"e4m3", fp8},
                                                       {"fp8_e4m3", fp8},
                                                       {"float8", fp8},
                                                       {"float8_e4m3", fp8},
                                                       {"float8_e4m3fn", fp8},
                                                       {"float8_e4m3fnuz", fp8},
                                                       {"r_16bf", bf16},
                                                       {"r_16f", fp16},
                                                       {"r_32f", fp32},
                                                       {"r_8f_e4m3", fp8},
                                                       {"r_8f_e4m3_fnuz", fp8},
                                                       {"int8", int8},
                                                       {"i8", int8}};
  const std::string lower = lower_case(name);
  std::string_view bare = lower;
  if (const std::size_t dot = bare.rfind('.'); dot != std::string_view::npos) bare.remove_prefix(dot + 1);
  if (bare.ends_with("_r")) bare.remove_suffix(2);
  const auto found = known.find(bare);
  return found == known.end() ? std::nullopt : std::optional(found->second);
}

void Shape::set_types(std::string_view a, std::string_view w, std::string_view output) {
  if (a.empty()) a = w;
  if (w.empty()) w = a;
  for (const std::string_view name : {w, a, output}) {
    if (!name.empty() && recognise_dtype(name).value_or(DType::int8) == DType::int8) {
      unservable = fmt::format("no family takes the type {}", excerpt(name));
      return;
    }
  }
  const std::optional<DType> input = recognise_dtype(a);
  dtype = recognise_dtype(output);
  if (input != recognise_dtype(w)) {
    unservable = fmt::format("no family multiplies {} by {}", excerpt(a), excerpt(w));
  } else if (dtype == DType::fp8) {
    unservable = "no GEMM family writes FP8";
  } else if (input == DType::fp8) {
    inputs = Inputs::fp8;
  } else if (input && dtype && input != dtype) {
    unservable = fmt::format("no family reads {} and writes {}", dtype_name(*input), dtype_name(*dtype));
  } else if (input) {
    inputs = Inputs::unscaled;
    dtype = input;
  }
}

void Shape::set_batch(std::int64_t count) {
  if (count > 1) unservable = "no family computes a batched GEMM";
}

void Shape::set_blas_layout(std::string_view transposes) {
  if (lower_case(transposes) != "tn") {
    unservable = fmt::format("the layout {} is not that of a linear layer, TN", excerpt(transposes));
  }
}

}  // namespace tilesweep
