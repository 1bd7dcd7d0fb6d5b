#pragma once

#include "families/hopper/tiling.h"

namespace tilesweep::hopper {

// The predicted time of a legal tiling with cold weights, in microseconds.
double estimate_us(const Tiling& tiling, const Operation& operation, const Call& call,
                   const DeviceInfo& device);

}  // namespace tilesweep::hopper
