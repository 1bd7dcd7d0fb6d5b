#pragma once

#include "families/gemm/format.h"
#include "families/portable/tiling.h"

namespace tilesweep::portable {

constexpr const char* kSourceFile = "gemm_portable.cu";

// The same text serves every GPU.
Program write_program(const Tiling& tiling, const GemmFormat& format, const Call& call);

}  // namespace tilesweep::portable
