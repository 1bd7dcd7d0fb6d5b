#pragma once

#include "families/gemm/format.h"
#include "families/portable/tiling.h"

namespace tilesweep::portable {

std::unique_ptr<Plan> make_plan(const Tiling& tiling, const GemmFormat& format, const Call& call,
                                const DeviceInfo& device, std::shared_ptr<const Function> function);

}  // namespace tilesweep::portable
