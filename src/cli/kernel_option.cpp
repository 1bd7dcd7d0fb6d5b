#include "cli/kernel_option.h"

#include <set>

#include "families/manifest/manifest.h"

namespace tilesweep::cli {
namespace {

void print_warning(const std::string& message) { fmt::print(stderr, "tilesweep: {}\n", message); }

}  // namespace

void add_kernel_options(CLI::App& command, KernelOptions& options, const std::string& help) {
  CLI::Option* const kernel = command.add_option("--kernel", options.kernel, help)->type_name("FILE");
  command.add_option("--python", options.python, "The interpreter for a Python kernel (default: python3)")
      ->type_name("PATH")
      ->needs(kernel);
}

UserKernel load_user_kernel(const KernelOptions& options) {
  if (!is_python_kernel(options.kernel.value())) return load_manifest(*options.kernel);
  return load_python_kernel({*options.kernel, options.python, std::nullopt, print_warning}, Deadline())
      .kernel;
}

KernelWorkload load_workload(const KernelOptions& options, const WorkloadRequest& request,
                             const Deadline& deadline) {
  if (!options.kernel) return {bundled_provider(), resolve_workload(request)};
  if (!is_python_kernel(*options.kernel)) {
    const UserKernel kernel = load_manifest(*options.kernel);
    return {manifest_provider(kernel), resolve_workload(request, kernel)};
  }
  std::vector<std::string> settings = request.set;
  if (request.groups) settings.push_back(fmt::format("{}={}", kFieldGroups, *request.groups));
  const PythonKernel python =
      load_python_kernel({*options.kernel, options.python, settings, print_warning}, deadline);
  return {python.provider, resolve_workload(request, python.kernel), python.layer_m};
}

void expand_layers(KernelWorkload& loaded, std::int64_t max_m) {
  if (loaded.layer_m.empty()) return;
  std::vector<Problem>& problems = loaded.workload.problems;
  std::set<Problem> known(problems.begin(), problems.end());
  for (const Problem& layer : std::exchange(loaded.workload.layers, {})) {
    for (const std::int64_t m : loaded.layer_m) {
      const Problem problem = with_m(layer, m);
      if (loaded.kernels->constraints()->takes(problem) && known.insert(problem).second)
        problems.push_back(problem);
      if (m >= max_m) break;
    }
  }
}

}  // namespace tilesweep::cli
