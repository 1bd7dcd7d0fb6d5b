#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <variant>

#include "support/folders.h"
#include "sweep/kernel_provider.h"
#include "sweep/progress.h"
#include "sweep/search/compile_budget.h"
#include "sweep/workers/worker.h"

namespace tilesweep {

// The state of one compile.
struct Build {
  std::atomic<bool> requested = false;
  std::atomic<bool> finished = false;
  // When it will have run several times as long as most do.
  std::atomic<std::chrono::steady_clock::time_point> overdue_at =
      std::chrono::steady_clock::time_point::max();
  std::optional<Attempt> failure;  // To be read once it has finished.
};

// Compiles in a worker on each core. Threads may share it.
class CompilePool {
 public:
  // `on_finished` is called, from another thread, after each compile. A launch's `timeout` applies to a
  // compile only if it is longer than the usual limit.
  CompilePool(const KernelProvider& kernels, const DeviceInfo& device, double timeout, Progress& progress,
              std::function<void()> on_finished);
  CompilePool(const CompilePool&) = delete;
  CompilePool& operator=(const CompilePool&) = delete;
  ~CompilePool();

  const KernelProvider& kernels() const { return kernels_; }

  // The same object for configs that share a compile. It has finished already if its result is cached, or if
  // nothing needs compiling.
  const Build& find(const Config& config, const Problem& problem, const Call& call);
  // Queues the compile if need be. Lower ranks go first.
  const Build& request(const Config& config, const Problem& problem, double rank);
  // Compiles each config for its problem, and waits. One that fails fails again when it is measured. Throws
  // Stopped.
  void compile_all(std::span<const std::pair<Config, Problem>> jobs, const Deadline& deadline);
  // Queues the family's setup_jobs ahead of all others.
  std::vector<const Build*> request_setup(const Family& family);

  // Follows the median time that the configs' compiles have taken so far.
  CompileBudget budget() const;
  // Waits for the compiles that are running, and starts no more until the result is dropped. Throws Stopped.
  [[nodiscard]] std::shared_ptr<void> hold(const Deadline& deadline);

 private:
  struct Entry {
    Build build;
    bool is_setup = false;
  };

  Entry& entry_for(const CompileJob& job);
  const Build& enqueue(CompileJob job, double rank, bool is_setup);
  void work();
  // Returns the seconds that it took, or else why it failed.
  std::variant<double, Attempt> compile(Responder& worker, nlohmann::json request) const;

  const KernelProvider& kernels_;
  DeviceInfo device_;
  double timeout_;
  Progress& progress_;
  std::function<void()> on_finished_;

  TemporaryFolder scratch_;  // For the compilers' files, which a killed one leaves behind.
  Deadline closing_;

  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable idle_;
  int running_ = 0;
  int holds_ = 0;
  std::unordered_map<std::string, Entry> entries_;
  std::multimap<double, std::pair<Entry*, nlohmann::json>> queue_;
  std::vector<double> seconds_;  // Of each config's compile, in ascending order.
  std::vector<std::jthread> threads_;
};

}  // namespace tilesweep
