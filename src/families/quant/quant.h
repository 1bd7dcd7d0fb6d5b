#pragma once

#include "families/family.h"

namespace tilesweep {

// QUANT_ROWWISE, with its kernels "gpu" and "cpu".
Family quant_rowwise_family();

}  // namespace tilesweep
