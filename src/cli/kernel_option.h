#pragma once

#include <CLI/CLI.hpp>

#include "families/workload.h"
#include "sweep/python/python_provider.h"

namespace tilesweep::cli {

// A kernel of the user's own, as typed.
struct KernelOptions {
  std::optional<std::string> kernel;
  std::string python;
};

// --kernel and --python. `options` must outlive the parse.
void add_kernel_options(CLI::App& command, KernelOptions& options, const std::string& help);

// The kernel of a manifest, a Python file or a target. Throws UsageError.
UserKernel load_user_kernel(const KernelOptions& options);

struct KernelWorkload {
  std::shared_ptr<const KernelProvider> kernels;
  Workload workload;
  std::vector<std::int64_t> layer_m;  // Where the kernel's layers are tuned, if it says.
};

// The problems of `request`, for the user's kernel or else the bundled ones. `deadline` must outlive the
// result. Throws UsageError.
KernelWorkload load_workload(const KernelOptions& options, const WorkloadRequest& request,
                             const Deadline& deadline);

// Replaces each layer by its problems at those of `layer_m` that the kernel takes, if there are any.
void expand_layers(KernelWorkload& loaded, std::int64_t max_m);

}  // namespace tilesweep::cli
