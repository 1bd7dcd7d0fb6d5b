// What the library keeps for each device context that it has been called in.
#pragma once

#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>

#include "device/cuda/cuda.h"
#include "device/hip/hip.h"
#include "families/gemm/packing.h"
#include "families/request.h"
#include "runtime/selector.h"
#include "runtime/self_check.h"
#include "runtime/workspaces.h"

namespace tilesweep {

// Makes the context of a back end's stream current while it lives.
class StreamScope {
 public:
  StreamScope(Backend backend, Stream stream);

  Backend backend() const { return backend_; }
  Stream stream() const { return stream_; }
  // Tells a back end's contexts apart.
  std::uint64_t id() const { return cuda_ ? cuda_->id() : hip_ ? hip_->index() : 0; }
  std::unique_ptr<Device> borrow_device() const;

 private:
  Backend backend_;
  Stream stream_;
  std::optional<CudaContextScope> cuda_;
  std::optional<HipDeviceScope> hip_;
};

struct PreparedCall {
  ConfigChoice selection;
  std::unique_ptr<Plan> plan;
  std::size_t workspace_bytes = 0;
  Workspaces* workspaces = nullptr;

  void launch(const Request& request, Stream stream) const {
    if (workspace_bytes <= request.workspace_bytes) return plan->launch(request.operands, stream);
    Operands operands = request.operands;
    operands.workspace = nullptr;
    workspaces->launch(*plan, operands, stream);
  }
};

// Safe to share between threads that have its context current.
class Context {
 public:
  // Contexts and their kernels are never freed: graphs may refer to them, and the driver may be gone at exit.
  static Context& of(const StreamScope& scope);

  explicit Context(std::unique_ptr<Device> device);

  const DeviceInfo& device() const { return device_->info(); }
  // Compiles and loads a program once.
  std::shared_ptr<const Function> function_of(const Program& program);

  PreparedCall prepare(const Request& request, Stream stream);
  // Loads and checks what the requests need at every M up to their own.
  void warm_up(std::span<const Request> requests, Stream stream);
  // Converts 4-bit weights from one form to the other.
  void convert(const four_bit::Weights& weights, Packing direction, Stream stream);

 private:
  using Binary = std::shared_future<std::string>;

  // The selector for the tables now in use.
  std::shared_ptr<const Selector> current_selector();
  // Compiles once, however many threads ask. It needs no context.
  std::string binary_of(const Program& program, const std::string& key);
  // Replaces a choice that the compiler is too old for.
  std::unique_ptr<Plan> plan_for(ConfigChoice& choice, const Family& family, const Call& call);
  void check_if_unproven(const Family& family, const Call& call, const ConfigChoice& selection,
                         Stream stream);
  void report(const Problem& problem, const ConfigChoice& selection);

  std::unique_ptr<Device> device_;
  std::unique_ptr<Compiler> compiler_;
  CompileCache cache_;
  SelfCheck self_check_{*device_};
  Workspaces workspaces_{*device_};
  std::mutex mutex_;
  std::shared_ptr<const Selector> selector_;
  std::uint64_t selector_generation_ = 0;
  std::map<std::string, Binary> binaries_;
  std::map<std::string, std::shared_ptr<const Function>> functions_;
  std::set<std::string> warned_of_;
};

// The calling thread's plan for a request. After the first time, this takes no lock and allocates nothing.
const PreparedCall& prepared_call(const Request& request, const StreamScope& scope);

}  // namespace tilesweep
