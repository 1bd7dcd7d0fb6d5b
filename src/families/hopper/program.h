#pragma once

#include "families/gemm/format.h"
#include "families/hopper/tiling.h"

namespace tilesweep::hopper {

inline constexpr std::string_view kSourceFile = "gemm_hopper.cu";

// `tiling` is specialised for `call`.
Program write_program(const Tiling& tiling, const GemmFormat& format, const Call& call);

}  // namespace tilesweep::hopper
