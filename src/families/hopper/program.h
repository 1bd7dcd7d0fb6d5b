#pragma once

#include "families/hopper/tiling.h"

namespace tilesweep::hopper {

inline constexpr std::string_view kSourceFile = "gemm_hopper.cu";

// `tiling` is specialised for `call`.
Program write_program(const Tiling& tiling, const Operation& operation, const Call& call);

}  // namespace tilesweep::hopper
