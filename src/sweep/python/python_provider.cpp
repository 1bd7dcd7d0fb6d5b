#include "sweep/python/python_provider.h"

#include <fmt/ranges.h>

#include <fstream>
#include <future>
#include <unordered_set>

#include "families/tunable/tunable.h"
#include "support/hash.h"
#include "sweep/python/fork_server.h"
#include "sweep/python/python_device.h"

namespace tilesweep {
namespace {

// The compiles that earlier runs finished, as empty files inside Triton's cache, so that they go when it is
// cleared. A stale one costs only time.
class FinishedCompiles {
 public:
  explicit FinishedCompiles(std::filesystem::path folder) : folder_(std::move(folder)) {
    std::error_code error;
    for (std::filesystem::directory_iterator file(folder_, error), end; file != end; file.increment(error))
      earlier_.insert(file->path().filename());
  }

  bool contains(const std::string& id) const { return earlier_.contains(content_hash(id)); }
  void add(const std::string& id) const {
    std::error_code ignored;
    std::filesystem::create_directories(folder_, ignored);
    const std::ofstream file(folder_ / content_hash(id));
  }

 private:
  std::filesystem::path folder_;
  std::unordered_set<std::string> earlier_;
};

class PythonProvider final : public KernelProvider, public std::enable_shared_from_this<PythonProvider> {
 public:
  PythonProvider(const PythonRequest& request, const Deadline& deadline)
      : deadline_(deadline),
        warn_(request.warn),
        server_(request.kernel, request.python),
        discoveries_(request.settings ? start_discovery() : std::shared_future<nlohmann::json>()),
        description_(server_.describe(deadline)),
        kernel_(read_tunable(request.kernel, description_, request.settings)) {
    if (description_.at("triton_cache").is_string()) {
      finished_.emplace(std::filesystem::path(description_["triton_cache"].get<std::string>()) /
                        kernel_.family.spaces.front()->hash());
    }
    if (request.settings && description_.at("initialises_gpu")) {
      warn_(
          fmt::format("importing {} initialises the GPU's driver, so each measuring worker imports it again",
                      request.kernel));
    }
  }

  PythonKernel loaded() const { return {kernel_, description_.at("m"), shared_from_this()}; }

  const Family& family(std::string_view /*name*/) const override { return kernel_.family; }
  const ShapeConstraints* constraints() const override { return kernel_.constraints.get(); }
  // This program's own worker finds the devices, so that they have the names that they always have.
  std::vector<std::string> worker_command() const override { return bundled_provider()->worker_command(); }
  std::unique_ptr<Responder> start_worker(std::vector<std::string> environment) const override {
    return std::make_unique<PythonWorker>(shared_from_this(), std::move(environment));
  }

  std::vector<Config> default_configs(const Problem& problem, const DeviceInfo& device) const override;
  std::optional<std::string> compile_id(const Config& config, const Problem& problem, const Call& call,
                                        const DeviceInfo& device) const override;
  CompileJob compile_job(const Config& config, const Problem& problem,
                         const DeviceInfo& device) const override {
    const std::string id = *compile_id(config, problem, kernel_.family.call_for(problem), device);
    return {id,
            finished_ && !description_.at("has_compile") && finished_->contains(id),
            {{"id", id}, {"device", device.id}, {"problem", problem}, {"config", config.to_json()}}};
  }
  std::vector<CompileJob> setup_jobs(const Family&, const DeviceInfo&) const override { return {}; }

 private:
  // Turns the sweep's requests into the smaller steps that the Python workers know.
  class PythonWorker final : public Responder {
   public:
    PythonWorker(std::shared_ptr<const PythonProvider> provider, std::vector<std::string> environment)
        : provider_(std::move(provider)), compiler_(provider_->server_, std::move(environment)) {}

    nlohmann::json ask(const nlohmann::json& request, const Deadline& deadline,
                       double launch_seconds) override {
      if (request.at("op") == WorkerOp::discover) return provider_->discoveries_.get();
      if (request.at("op") == WorkerOp::compile) return compile(request, deadline, launch_seconds);
      return provider_->python_device(request.at("device")).answer(request, deadline, launch_seconds);
    }

   private:
    nlohmann::json compile(const nlohmann::json& request, const Deadline& deadline, double launch_seconds) {
      const std::string id = request.at("device");
      PythonDevice::Trace trace;
      if (provider_->finished_) {
        trace = provider_->python_device(id).trace(request.at("problem"), request.at("config"), deadline,
                                                   launch_seconds);
      }
      nlohmann::json reply = compiler_.ask({{"op", "compile"},
                                            {"config", request.at("config")},
                                            {"programs", trace.programs},
                                            {"shared_bytes", provider_->device_info(id).shared_bytes}},
                                           deadline, launch_seconds);
      if (trace.complete) provider_->finished_->add(request.at("id"));
      return reply;
    }

    std::shared_ptr<const PythonProvider> provider_;
    Worker compiler_;
  };

  // It overlaps the import.
  std::shared_future<nlohmann::json> start_discovery() {
    return std::async(std::launch::async, [this, environment = server_.library_environment(deadline_)] {
      return Worker(bundled_provider()->worker_command(), environment)
          .ask({{"op", WorkerOp::discover}}, deadline_, 0);
    });
  }

  DeviceInfo device_info(const std::string& id) const;
  PythonDevice& python_device(const std::string& id) const;
  std::string specialization_of(const Problem& problem, const Call& call, const DeviceInfo& device) const;

  const Deadline& deadline_;
  PythonDevice::Warn warn_;
  mutable ForkServer server_;
  std::shared_future<nlohmann::json> discoveries_;
  nlohmann::json description_;
  UserKernel kernel_;
  std::optional<FinishedCompiles> finished_;  // Absent unless the kernel uses Triton.

  mutable std::mutex mutex_;
  mutable std::map<std::string, PythonDevice> devices_;
  mutable std::map<std::pair<std::string, Call>, std::string> specializations_;  // By architecture too.
};

DeviceInfo PythonProvider::device_info(const std::string& id) const {
  for (const nlohmann::json& discovery : discoveries_.get().at("discoveries")) {
    for (const nlohmann::json& device : discovery.at("devices")) {
      if (device.at("id") == id) return device;
    }
  }
  throw Error("there is no device '{}'", id);
}

PythonDevice& PythonProvider::python_device(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  if (const auto known = devices_.find(id); known != devices_.end()) return known->second;
  return devices_.try_emplace(id, server_, kernel_.family, device_info(id), warn_).first->second;
}

std::vector<Config> PythonProvider::default_configs(const Problem& problem, const DeviceInfo& device) const {
  if (!description_.at("has_default")) return {};
  nlohmann::json given;
  try {
    given = python_device(device.id).default_configs(problem, deadline_);
  } catch (const WorkerFailure& failure) {
    throw UsageError("{}", failure.what());
  }
  std::vector<Config> configs;
  for (const nlohmann::json& one : given) {
    const auto parsed = kernel_.family.parse(one, device.arch);
    if (const auto* errors = std::get_if<std::vector<ConfigError>>(&parsed)) {
      warn_(fmt::format("the default {} is left out: {} {}", one.dump(), errors->front().parameter,
                        errors->front().reason));
    } else if (std::ranges::count(configs, std::get<Config>(parsed)) == 0) {
      configs.push_back(std::get<Config>(parsed));
    }
  }
  return configs;
}

// Triton compiles a kernel again for other types, alignments and divisibilities of its arguments. Two
// problems at which the first and the last config launch the same programs are taken to share every config's.
// Where they do not, the measuring worker compiles what is missing.
std::string PythonProvider::specialization_of(const Problem& problem, const Call& call,
                                              const DeviceInfo& device) const {
  const std::pair key(device.arch, call);
  if (const std::lock_guard lock(mutex_); specializations_.contains(key)) return specializations_.at(key);
  const SearchSpace* const space = kernel_.family.spaces.front().get();
  const std::vector<Values> candidates = space->candidates(call, device);
  std::string programs;
  try {
    for (std::size_t end = 0; end < std::min<std::size_t>(2, candidates.size()); ++end) {
      const Config probe{space, end == 0 ? candidates.front() : candidates.back()};
      const PythonDevice::Trace trace =
          python_device(device.id).trace(problem, probe.to_json(), deadline_, 0);
      for (const nlohmann::json& program : trace.programs) programs += program.at("id").get<std::string>();
    }
  } catch (const WorkerFailure& failure) {
    throw UsageError("{}", failure.what());
  }
  if (programs.empty()) programs = fmt::format("{} {}", problem.m, problem.key.text());
  const std::lock_guard lock(mutex_);
  return specializations_[key] = content_hash(device.arch + programs).substr(0, 16);
}

std::optional<std::string> PythonProvider::compile_id(const Config& config, const Problem& problem,
                                                      const Call& call, const DeviceInfo& device) const {
  if (!finished_ && !description_.at("has_compile")) return std::nullopt;
  std::string id = finished_ ? specialization_of(problem, call, device) : "";
  // The codes of words differ from run to run.
  const std::vector<Parameter>& parameters = config.space->parameters();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const int value = config.values[i];
    id += ' ' + (value >= 0 ? std::to_string(value) : parameters[i].spell(value).dump());
  }
  return id;
}

}  // namespace

bool is_python_kernel(const std::string& kernel) {
  std::error_code ignored;
  const bool names_target = kernel.find(':') < kernel.find('/') && !std::filesystem::exists(kernel, ignored);
  return kernel.ends_with(".py") || names_target;
}

PythonKernel load_python_kernel(const PythonRequest& request, const Deadline& deadline) {
  return std::make_shared<PythonProvider>(request, deadline)->loaded();
}

}  // namespace tilesweep
