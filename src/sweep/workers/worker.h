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

// A child process that serves requests. It starts at the first request, and again after it
// has died or been killed. It does not outlive the thread that started it.
class Worker {
 public:
  // `environment` has "NAME=value" entries.
  explicit Worker(std::vector<std::string> command, std::vector<std::string> environment = {})
      : command_(std::move(command)), environment_(std::move(environment)) {}

  // Returns the reply. Throws WorkerFailure, also if one launch of a candidate takes over `launch_seconds`,
  // or Stopped. If a signal from outside ends the process, a new one is asked.
  nlohmann::json ask(const nlohmann::json& request, const Deadline& deadline, double launch_seconds = 0);
  void stop() { process_.reset(); }

 private:
  nlohmann::json ask_once(const nlohmann::json& request, const Deadline& deadline, double launch_seconds);
  nlohmann::json receive(Stage stage, double seconds, const Deadline& deadline);
  [[noreturn]] void fail(Status status, Stage stage, const std::string& cause);

  std::vector<std::string> command_;
  std::vector<std::string> environment_;
  std::unique_ptr<Process> process_;
  std::string received_;
  std::string printed_;  // The end of its standard error, since the request.
};

}  // namespace tilesweep
