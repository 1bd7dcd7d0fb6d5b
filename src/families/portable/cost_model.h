#pragma once

#include "families/gemm/format.h"
#include "families/portable/tiling.h"

namespace tilesweep::portable {

double estimate_us(const Tiling& tiling, const GemmFormat& format, const Call& call, const Target& target,
                   const DeviceInfo& device);

}  // namespace tilesweep::portable
