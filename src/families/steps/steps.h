#pragma once

#include "families/family.h"
#include "kernels/steps/definition.h"

namespace tilesweep::steps {

// RMS_NORM, GATED_ACTIVATION and QUANT_STATIC, in the order of Kind. Each has the kernels "gpu" and "cpu".
const std::array<Family, 3>& families();

inline const Family& family(Kind kind) { return families().at(static_cast<std::size_t>(kind)); }

}  // namespace tilesweep::steps
