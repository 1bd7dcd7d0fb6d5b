#pragma once

#include "families/family.h"

namespace tilesweep {

inline constexpr std::string_view kQuantRowwise = "QUANT_ROWWISE";

// Quantises an M x K matrix, with a scale for each row or for each `group_size` elements of one. The key's
// dtype is the input's. Its kernels are "gpu" and "cpu".
const Family& quant_rowwise_family();

}  // namespace tilesweep
