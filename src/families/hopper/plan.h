#pragma once

#include "families/hopper/tiling.h"

namespace tilesweep::hopper {

// `tiling` is specialised for `call`.
std::unique_ptr<Plan> make_plan(const Tiling& tiling, const Operation& operation, const Call& call,
                                std::shared_ptr<const Function> function);

}  // namespace tilesweep::hopper
