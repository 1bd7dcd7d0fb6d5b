#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <set>

#include "families/family.h"
#include "sweep/workers/worker.h"

namespace tilesweep {

// What stands in place of a vendor's name where a kernel's own choice is the peer.
inline constexpr const char* kDefaultPeer = "default";

// The Python worker that owns one device. It runs, compares and times single launches. How many there are,
// in what order, and what their times mean is decided here. Threads may share it, and are served in the order
// in which they ask.
class PythonDevice {
 public:
  using Warn = std::function<void(const std::string& message)>;

  // The Triton programs that a config launches.
  struct Trace {
    nlohmann::json programs = nlohmann::json::array();  // Each has an "id", and "data" for a compile worker.
    bool complete = false;
  };

  PythonDevice(Spawner& server, const Family& family, DeviceInfo device, Warn warn);

  // Serves `open`, `screen`, `confirm` and `time_in_turn`, as DeviceWorker does.
  nlohmann::json answer(const nlohmann::json& request, const Deadline& deadline, double launch_seconds);

  // These two throw WorkerFailure if the problem cannot be set up.
  // What the Tunable's `default` gives, as a list.
  nlohmann::json default_configs(const Problem& problem, const Deadline& deadline);
  // Runs the config without its Triton launches.
  Trace trace(const Problem& problem, const nlohmann::json& config, const Deadline& deadline,
              double launch_seconds);

 private:
  // What the steps of one request have in common.
  struct Job {
    Problem problem;
    const Deadline& deadline;
    double launch_seconds = 0;
    double reference_seconds = 0;
  };

  // Waits until those who came earlier have dropped theirs.
  [[nodiscard]] std::shared_ptr<void> take_turn();
  nlohmann::json ask(Job& job, nlohmann::json request);
  bool is_eager(const nlohmann::json& config) const;
  void adapt(const nlohmann::json& reply, const nlohmann::json& config);

  // A null config stands for the stamps alone. A launch takes about `us`.
  std::vector<double> time_launches(Job& job, const nlohmann::json& config, int warm_up, int launches,
                                    double us, bool cold = true);
  LaunchTimer timer_for(Job& job, const std::vector<nlohmann::json>& configs, double us);
  nlohmann::json config_of(const nlohmann::json& message) const;
  Attempt screen(Job& job, const nlohmann::json& config, double best_us);
  Attempt attempt(Job& job, const nlohmann::json& request);
  RoundResult time_in_turn(Job& job, const nlohmann::json& request);

  const Family& family_;
  DeviceInfo device_;
  Warn warn_;
  Worker worker_;

  std::mutex mutex_;
  std::condition_variable turn_changed_;
  std::uint64_t turns_taken_ = 0;
  std::uint64_t turns_ended_ = 0;

  // What the run has learnt, which outlasts the worker's process.
  std::set<nlohmann::json> uncapturable_;
  bool any_captured_ = false;
  bool copies_all_inputs_ = false;
  // Whether each default config has passed its checks. The quickest that has is the peer of a final round.
  std::map<Problem, std::map<nlohmann::json, bool>> defaults_;
  int traces_crashed_ = 0;           // In a row.
  std::map<bool, double> stamp_us_;  // By whether launches are eager.
};

}  // namespace tilesweep
