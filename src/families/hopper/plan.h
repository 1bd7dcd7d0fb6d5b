#pragma once

#include "families/gemm/format.h"
#include "families/hopper/tiling.h"

namespace tilesweep::hopper {

// `tiling` is specialised for `call`.
std::unique_ptr<Plan> make_plan(const Tiling& tiling, const GemmFormat& format, const Call& call,
                                std::shared_ptr<const Function> function);

}  // namespace tilesweep::hopper
