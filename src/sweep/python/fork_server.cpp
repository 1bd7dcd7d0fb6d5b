#include "sweep/python/fork_server.h"

#include <csignal>

#include "support/files.h"

namespace tilesweep {
namespace {

// In the wheel this program lies inside the package. A build or an installed folder has it under share/.
std::string worker_script() {
  const std::filesystem::path folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
  for (const char* package :
       {"share/tilesweep/python/tilesweep", "../share/tilesweep/python/tilesweep", ".."}) {
    const std::filesystem::path script = folder / package / "worker/start.py";
    if (std::filesystem::exists(script)) return script.lexically_normal();
  }
  throw Error("cannot find share/tilesweep/python in {} or above it", folder.string());
}

}  // namespace

ForkServer::ForkServer(std::string kernel, std::string python)
    : kernel_(std::move(kernel)),
      python_(python.empty() ? environment("TILESWEEP_PYTHON").value_or("python3") : std::move(python)),
      server_({python_, worker_script(), kernel_}) {}

nlohmann::json ForkServer::ask_at_start(const char* op, const Deadline& deadline) {
  try {
    return server_.ask({{"op", op}}, deadline, 0);
  } catch (const WorkerFailure& failure) {
    throw UsageError("cannot load {} with {}: {}", kernel_, python_, failure.what());
  } catch (const Error& error) {
    throw UsageError("{}; name an interpreter that has PyTorch with --python", error.what());
  } catch (const Stopped&) {
    throw Error("the budget ran out while {} was being imported", kernel_);
  }
}

std::vector<std::string> ForkServer::library_environment(const Deadline& deadline) {
  return ask_at_start("locate", deadline).at("environment");
}

nlohmann::json ForkServer::describe(const Deadline& deadline) {
  nlohmann::json description = ask_at_start("describe", deadline);
  source_hash_ = description.at("source_hash");
  return description;
}

int ForkServer::spawn(std::span<const int> streams, const std::vector<std::string>& environment) {
  const std::lock_guard lock(mutex_);
  const nlohmann::json request{{"op", "fork"}, {"environment", environment}, {"source_hash", source_hash_}};
  return server_.ask_with(request, streams, Deadline()).at("id");
}

ExitStatus ForkServer::reap(int id) noexcept {
  try {
    const std::lock_guard lock(mutex_);
    const nlohmann::json end = server_.ask({{"op", "reap"}, {"id", id}}, Deadline(), 0);
    return {end.at("code"), end.at("signal")};
  } catch (const std::exception&) {
    return {.signal = SIGKILL};  // The workers end with their server.
  }
}

}  // namespace tilesweep
