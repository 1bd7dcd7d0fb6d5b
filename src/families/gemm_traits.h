#pragma once

#include <fmt/format.h>

#include <string>

#include "families/code_hash.h"
#include "families/gemm/format.h"

namespace tilesweep {

// The hash of a GEMM kernel, whose program depends on the format and on this file too.
inline std::string gemm_code_hash(std::string_view folder, std::string_view device_source) {
  return code_hash(folder, device_source, {"gemm/format.h", "gemm_traits.h"});
}

// The line that defines TS_GEMM_TRAITS for a GEMM kernel's source: see kernels/common/gemm_traits.h.
inline std::string gemm_traits_macro(const GemmFormat& format, const Call& call) {
  const std::string_view half = element_type(call.dtype);
  std::string steps;
  if (format.row_scaled()) steps += "epilogue::Scale, ";
  if (four_bit::has_row_scales(format.packed)) steps += "epilogue::ScaleByW, ";
  if (call.bias) steps += "epilogue::AddBias, ";
  if (call.gated())
    steps += fmt::format("epilogue::Gate<Activation{{{}}}>, ", static_cast<int>(call.activation));
  steps += fmt::format("epilogue::StoreAs<{}>", half);
  const four_bit::Layout layout = format.is_four_bit() ? format.packed_layout(call) : four_bit::Layout{};
  return fmt::format(
      "#define TS_GEMM_TRAITS GemmTraits<{}, {}, {}, {}, epilogue::Steps<{}>, four_bit::Format{{{}}}, {}, "
      "{}, {}>\n",
      element_type(format.input_dtype(call)), half, format.block_scaled(), format.grouped, steps,
      static_cast<int>(layout.format), layout.group, layout.zero_points, call.gathered());
}

}  // namespace tilesweep
