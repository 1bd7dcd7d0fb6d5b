#pragma once

#include <mutex>

#include "sweep/workers/worker.h"

namespace tilesweep {

// A Python process that imports the user's kernel once, and forks the workers. Threads may share it.
class ForkServer final : public Spawner {
 public:
  // `kernel` is a file or a target such as "vllm:fused_moe". An empty `python` stands for TILESWEEP_PYTHON,
  // which the wheel's command sets, or else python3.
  ForkServer(std::string kernel, std::string python);

  // The environment in which this program's own workers find the CUDA libraries of that interpreter.
  std::vector<std::string> library_environment(const Deadline& deadline);
  // Imports the kernel, and says what its Tunable declares. Both throw UsageError.
  nlohmann::json describe(const Deadline& deadline);

  int spawn(std::span<const int> streams, const std::vector<std::string>& environment) override;
  ExitStatus reap(int id) noexcept override;

 private:
  nlohmann::json ask_at_start(const char* op, const Deadline& deadline);

  std::string kernel_;
  std::string python_;
  std::string source_hash_;
  std::mutex mutex_;
  Worker server_;
};

}  // namespace tilesweep
