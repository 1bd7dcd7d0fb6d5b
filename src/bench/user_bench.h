// Times the configs that tables give a user's kernel, beside the kernel's own default.
#pragma once

#include "bench/bench.h"
#include "sweep/kernel_provider.h"

namespace tilesweep {

struct UserBench {
  DeviceInfo device;
  std::vector<BenchRow> rows;  // Their `vendor` is the quickest default that is right.
};

// `tables` may be empty. A problem that it has no table for gets the kernel's default. Every config is
// verified before it is timed. Throws only if the device or a table is unusable.
UserBench bench_user_kernel(const KernelProvider& kernels, const std::vector<Problem>& problems,
                            const std::string& device, const std::string& tables,
                            const BenchSettings& settings);

}  // namespace tilesweep
