#pragma once

#include "families/gemm/format.h"
#include "families/hopper/tiling.h"

namespace tilesweep::hopper {

// The legal tilings that suit a call.
std::vector<Tiling> search_space(const GemmFormat& format, const Call& call, const DeviceInfo& device);

// A fair tiling for `m` rows (a group) and any N and K.
Tiling default_tiling(const GemmFormat& format, std::int64_t m);

}  // namespace tilesweep::hopper
