#pragma once

#include <memory>
#include <string>
#include <vector>

#include "support/process.h"
#include "sweep/workers/deadline.h"
#include "sweep/workers/protocol.h"

namespace tilesweep {

// A request failed. The message is the log.
class WorkerFailure : public Error {
 public:
  WorkerFailure(Status why, Stage when, const std::string& log)
      : Error("{}", log), status(why), stage(when) {}

  Status status;
  Stage stage;
};

// Answers the requests of protocol.h.
class Responder {
 public:
  virtual ~Responder() = default;

  // Returns the reply. Throws WorkerFailure, also if one launch of a candidate takes over `launch_seconds`,
  // or Stopped.
  virtual nlohmann::json ask(const nlohmann::json& request, const Deadline& deadline,
                             double launch_seconds) = 0;
};

// A child process that serves requests. It starts at the first request, and again after it
// has died or been killed. It does not outlive the thread that started it.
class Worker final : public Responder {
 public:
  // `environment` has "NAME=value" entries.
  explicit Worker(std::vector<std::string> command, std::vector<std::string> environment = {})
      : command_(std::move(command)), environment_(std::move(environment)) {}

  // Its processes come from `spawner`, which must outlive it.
  Worker(Spawner& spawner, std::vector<std::string> environment)
      : spawner_(&spawner), environment_(std::move(environment)) {}

  // If a signal from outside ends the process, a new one is asked.
  nlohmann::json ask(const nlohmann::json& request, const Deadline& deadline,
                     double launch_seconds) override {
    return ask_with(request, {}, deadline, launch_seconds);
  }
  // Hands the process these descriptors with the request.
  nlohmann::json ask_with(const nlohmann::json& request, std::span<const int> descriptors,
                          const Deadline& deadline, double launch_seconds = 0);
  bool is_running() const { return process_ != nullptr; }
  void stop() { process_.reset(); }

 private:
  nlohmann::json ask_once(const nlohmann::json& request, std::span<const int> descriptors,
                          const Deadline& deadline, double launch_seconds);
  nlohmann::json receive(Stage stage, double seconds, const Deadline& deadline);
  void read_last_output();
  [[noreturn]] void fail(Status status, Stage stage, const std::string& cause);

  std::vector<std::string> command_;
  Spawner* spawner_ = nullptr;
  std::vector<std::string> environment_;
  std::unique_ptr<Process> process_;
  std::string received_;
  std::string printed_;  // The end of its standard error, since the request.
};

}  // namespace tilesweep
