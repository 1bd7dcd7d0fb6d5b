#pragma once

#include "families/gemm/format.h"
#include "families/hopper/tiling.h"

namespace tilesweep::hopper {

constexpr std::string_view source_file(const GemmFormat& format) {
  return format.is_four_bit() ? "gemm_hopper_4bit.cu" : "gemm_hopper.cu";
}

// `tiling` is specialised for `call`.
Program write_program(const Tiling& tiling, const GemmFormat& format, const Call& call);

}  // namespace tilesweep::hopper
