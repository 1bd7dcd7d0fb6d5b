// Kernels that a Python file describes (docs/python-kernels.md).
#pragma once

#include <functional>

#include "sweep/kernel_provider.h"

namespace tilesweep {

// Whether the value of --kernel is a Python file or a target such as "vllm:fused_moe", and not a manifest.
bool is_python_kernel(const std::string& kernel);

struct PythonRequest {
  std::string kernel;
  std::string python;  // The interpreter, or empty for the usual one.
  // Those of --set. Absent for a command that reads only the search space, and needs no device.
  std::optional<std::vector<std::string>> settings;
  std::function<void(const std::string& message)> warn;
};

struct PythonKernel {
  UserKernel kernel;
  std::vector<std::int64_t> layer_m;  // The M that a layer stands for, or empty for every M.
  std::shared_ptr<const KernelProvider> provider;
};

// Imports the kernel in a process that lasts as long as the provider, as `deadline` must. Throws UsageError.
PythonKernel load_python_kernel(const PythonRequest& request, const Deadline& deadline);

}  // namespace tilesweep
