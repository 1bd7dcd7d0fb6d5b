#pragma once

#include "store/records.h"

namespace tilesweep {

// The least time in which the device could move the problem's operands once at its peak bandwidth, and do its
// arithmetic at the dense peak of its matrix units at `clock_mhz`. A limit that is unknown counts as 0.
double floor_us(const Problem& problem, const DeviceInfo& device, int clock_mhz);

}  // namespace tilesweep
