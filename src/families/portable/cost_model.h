#pragma once

#include "families/portable/tiling.h"

namespace tilesweep::portable {

double estimate_us(const Tiling& tiling, const Operation& operation, const Call& call, const Target& target,
                   const DeviceInfo& device);

}  // namespace tilesweep::portable
