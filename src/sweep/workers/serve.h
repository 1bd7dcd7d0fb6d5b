#pragma once

#include <functional>

#include "sweep/kernel_provider.h"
#include "sweep/workers/protocol.h"

namespace tilesweep {

using LoadKernels = std::function<std::shared_ptr<const KernelProvider>()>;

// The body of this program's worker process. It calls `load_kernels` when it is first asked to use a device,
// and returns when its input ends.
void serve_requests(const LoadKernels& load_kernels);

}  // namespace tilesweep
