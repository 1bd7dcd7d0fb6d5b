#include "sweep/workers/serve.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <system_error>

#include "support/process.h"
#include "sweep/workers/deadline.h"
#include "sweep/workers/device_worker.h"

namespace tilesweep {
namespace {

using nlohmann::json;

constexpr int kCompilerNiceness = 10;

class Server {
 public:
  // What kernels and libraries print goes to standard error, and so stays out of the replies.
  explicit Server(const LoadKernels& load_kernels)
      : load_kernels_(load_kernels),
        replies_(fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), "w"), std::fclose) {
    if (!replies_ || dup2(STDERR_FILENO, STDOUT_FILENO) < 0) throw Error("cannot reply to the parent");
  }

  void serve(const json& request) {
    const auto failure = [](Status status, const std::exception& error, bool tainted) {
      return json{{"failure", status}, {"log", error.what()}, {"tainted", tainted}};
    };
    try {
      send(answer(request));
    } catch (const CompileError& error) {
      send(failure(Status::compile_error, error, false));
    } catch (const DeviceFault& error) {
      send(failure(Status::crash, error, true));
    } catch (const Error& error) {
      send(failure(Status::launch_error, error, false));
    } catch (const std::bad_alloc& error) {
      send(failure(Status::launch_error, error, true));
    } catch (const std::system_error& error) {
      send(failure(Status::launch_error, error, true));
    } catch (const std::exception& error) {
      send(failure(Status::crash, error, true));
    }
  }

 private:
  void send(const json& message) const {
    const std::string bytes = encode_message(message);
    std::fwrite(bytes.data(), 1, bytes.size(), replies_.get());
    std::fflush(replies_.get());
  }

  void enter(Stage stage, double expected_seconds) const {
    send({{"stage", stage}, {"expected_seconds", expected_seconds}});
  }

  json answer(const json& request) {
    const WorkerOp op = request.at("op");
    if (op == WorkerOp::discover) return {{"discoveries", discover_devices()}};
    if (op == WorkerOp::compile) return compile(request);
    if (!device_worker_) {
      device_worker_.emplace(request.at("device"), load_kernels_(),
                             [this](Stage stage, double seconds) { enter(stage, seconds); });
    }
    return device_worker_->answer(request);
  }

  json compile(const json& request) {
    if (!compiler_) {
      // A measuring worker must never wait for a core.
      setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + kCompilerNiceness);
      compiler_ = open_compiler(request.at("backend"), request.at("arch").get<std::string>());
    }
    enter(Stage::load, 0);
    const WallClock clock;
    CompileCache(compiler_->identity()).get(request.at("program"), *compiler_);
    return {{"seconds", clock.seconds()}};
  }

  const LoadKernels& load_kernels_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> replies_;
  std::unique_ptr<Compiler> compiler_;
  std::optional<DeviceWorker> device_worker_;
};

}  // namespace

void serve_requests(const LoadKernels& load_kernels) {
  die_with_parent();
  prctl(PR_SET_NAME, "tilesweep");  // Not "exe".
  // Crashes are routine here.
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  Server server(load_kernels);
  for (std::string bytes; read_available(STDIN_FILENO, bytes);) {
    while (const auto request = take_message(bytes)) server.serve(*request);
  }
}

}  // namespace tilesweep
