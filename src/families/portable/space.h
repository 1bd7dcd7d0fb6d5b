#pragma once

#include <vector>

#include "families/gemm/format.h"
#include "families/portable/tiling.h"

namespace tilesweep::portable {

// Up to `most` legal tilings that suit a call, the best estimate first.
std::vector<Tiling> search_space(const GemmFormat& format, const Call& call, const DeviceInfo& device,
                                 std::size_t most);

// A fair tiling for `m` rows and any N and K.
Tiling default_tiling(const GemmFormat& format, std::int64_t m, const Target& target);

}  // namespace tilesweep::portable
