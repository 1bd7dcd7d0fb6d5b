#pragma once

#include <memory>
#include <string>
#include <vector>

#include "families/user_kernel.h"
#include "sweep/workers/worker.h"

namespace tilesweep {

// One compile, as the tuning process sees it.
struct CompileJob {
  std::string id;          // Equal jobs have equal IDs, as in SearchSpace::compile_id.
  bool cached = false;     // An earlier run left its result.
  nlohmann::json request;  // What a worker needs besides the op and the device's back end and architecture.
};

// Where a run's kernels come from, and which program compiles and measures them. The sweep asks this for all
// that a SearchSpace does not say, so the kernels need not be C++. Threads may share it.
class KernelProvider {
 public:
  virtual ~KernelProvider() = default;

  // Throws UsageError if it has no such family.
  virtual const Family& family(std::string_view name) const = 0;
  // Null if legal configs are legal for every shape.
  virtual const ShapeConstraints* constraints() const { return nullptr; }

  // Starts a process that speaks workers/protocol.h.
  virtual std::vector<std::string> worker_command() const = 0;
  // By default, a Worker that runs that command. `environment` has "NAME=value" entries.
  virtual std::unique_ptr<Responder> start_worker(std::vector<std::string> environment) const {
    return std::make_unique<Worker>(worker_command(), std::move(environment));
  }

  // The kernel's own choices for a problem, which are measured as incumbents. Throws UsageError.
  virtual std::vector<Config> default_configs(const Problem& /*problem*/,
                                              const DeviceInfo& /*device*/) const {
    return {};
  }
  // SearchSpace::compile_id, unless the provider knows better. Throws UsageError.
  virtual std::optional<std::string> compile_id(const Config& config, const Problem& /*problem*/,
                                                const Call& call, const DeviceInfo& /*device*/) const {
    return config.space->compile_id(config.values, call);
  }
  // For a config that has a compile_id.
  virtual CompileJob compile_job(const Config& config, const Problem& problem,
                                 const DeviceInfo& device) const = 0;
  // What must be compiled before any config of the family can be measured.
  virtual std::vector<CompileJob> setup_jobs(const Family& family, const DeviceInfo& device) const = 0;
};

// This program's own workers serve both.
std::shared_ptr<const KernelProvider> bundled_provider();
std::shared_ptr<const KernelProvider> manifest_provider(UserKernel kernel);

}  // namespace tilesweep
