#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "support/folders.h"
#include "sweep/progress.h"
#include "sweep/workers/worker.h"

namespace tilesweep {

// One program's way into the compile cache.
struct Build {
  std::atomic<bool> finished = false;
  std::optional<Attempt> failure;  // To be read once it has finished.
};

// Compiles in a worker on each core. Threads may share it.
class CompilePool {
 public:
  // `on_finished` is called, from another thread, after each compile. A launch's `timeout` applies to a
  // compile only if it is longer than the usual limit.
  CompilePool(const DeviceInfo& device, double timeout, Progress& progress,
              std::function<void()> on_finished);
  CompilePool(const CompilePool&) = delete;
  CompilePool& operator=(const CompilePool&) = delete;
  ~CompilePool();

  // The same object for equal programs. It has finished already if the cache holds the program.
  const Build& find(const Program& program);
  // Queues the program if need be. Lower ranks go first.
  const Build& request(Program program, double rank);
  // Waits for the compiles that are running, and starts no more until the result is dropped. Throws Stopped.
  [[nodiscard]] std::shared_ptr<void> hold(const Deadline& deadline);

 private:
  struct Entry {
    Build build;
    bool requested = false;
  };

  Entry& entry_for(const Program& program);
  void work();
  std::optional<Attempt> compile(Worker& worker, const Program& program) const;

  DeviceInfo device_;
  double timeout_;
  Progress& progress_;
  std::function<void()> on_finished_;
  CompileCache cache_;
  TemporaryFolder scratch_;  // For the compilers' files, which a killed one leaves behind.
  Deadline closing_;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable rested_;
  int running_ = 0;
  int holds_ = 0;
  std::unordered_map<std::string, Entry> entries_;
  std::multimap<double, std::pair<Entry*, Program>> queue_;
  std::vector<std::jthread> threads_;
};

}  // namespace tilesweep
