#include "sweep/kernel_provider.h"

#include "harness/harness.h"
#include "sweep/workers/protocol.h"

namespace tilesweep {
namespace {

CompileJob job_for(const Program& program, const DeviceInfo& device) {
  const CompileCache cache(device.compiler);
  return {program.hash(), cache.contains(cache.key(program)), {{"program", program}}};
}

// Kernels with C++ source, which the harness verifies and times.
class CompiledProvider : public KernelProvider {
 public:
  std::vector<std::string> worker_command() const override {
    // This path names the running program even after its file has been replaced.
    return {"/proc/self/exe", kWorkerCommand};
  }

  CompileJob compile_job(const Config& config, const Problem& problem, const DeviceInfo& device) const final {
    return job_for(config.program(family(problem.family).call_for(problem)).value(), device);
  }

  std::vector<CompileJob> setup_jobs(const Family& family, const DeviceInfo& device) const final {
    std::vector<CompileJob> jobs;
    for (const Program& program : harness_programs(*family.operation))
      jobs.push_back(job_for(program, device));
    return jobs;
  }
};

class BundledProvider final : public CompiledProvider {
 public:
  const Family& family(std::string_view name) const override { return family_named(name); }
};

class ManifestProvider final : public CompiledProvider {
 public:
  explicit ManifestProvider(UserKernel kernel) : kernel_(std::move(kernel)) {}

  const Family& family(std::string_view name) const override {
    if (name != kernel_.family.name)
      throw UsageError("{} no longer describes {}", kernel_.file.string(), name);
    return kernel_.family;
  }
  const ShapeConstraints* constraints() const override { return kernel_.constraints.get(); }

  std::vector<std::string> worker_command() const override {
    std::vector<std::string> command = CompiledProvider::worker_command();
    command.push_back(fmt::format("{}={}", kWorkerKernelOption, kernel_.file.string()));
    return command;
  }

 private:
  UserKernel kernel_;
};

}  // namespace

std::shared_ptr<const KernelProvider> bundled_provider() { return std::make_shared<BundledProvider>(); }

std::shared_ptr<const KernelProvider> manifest_provider(UserKernel kernel) {
  return std::make_shared<ManifestProvider>(std::move(kernel));
}

}  // namespace tilesweep
