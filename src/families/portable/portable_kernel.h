#pragma once

#include <memory>

#include "families/gemm/format.h"
#include "families/kernel.h"

namespace tilesweep {

// The GEMM for every GPU and every shape. Where `specialist` takes a call, this one offers only a few
// configs.
std::shared_ptr<const Kernel> make_portable_kernel(const GemmFormat& format,
                                                   std::shared_ptr<const Kernel> specialist = nullptr);

}  // namespace tilesweep
