#include "sweep/workers/worker.h"

#include <poll.h>

#include <algorithm>
#include <array>
#include <csignal>

namespace tilesweep {
namespace {

constexpr std::size_t kMaxPrintedBytes = 4096;
// Python ends the traceback of a crash with a list of modules, which can be longer than all the rest.
constexpr std::string_view kModuleList = "\nExtension modules: ";
constexpr std::size_t kMaxBufferedBytes = 65536;
constexpr double kSetupSeconds = 3600;
constexpr double kCompileSeconds = 60;
constexpr int kMostTries = 3;

// Any other signal was sent by a user, a scheduler or a system that is short of memory.
bool ended_by_itself(const ExitStatus& end) {
  constexpr std::array kFaults{0, SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP, SIGSYS};
  return std::ranges::count(kFaults, end.signal) > 0;
}

void keep_end(std::string& text, std::size_t bytes) {
  text.erase(0, text.size() - std::min(text.size(), bytes));
}

}  // namespace

nlohmann::json Worker::ask_with(const nlohmann::json& request, std::span<const int> descriptors,
                                const Deadline& deadline, double launch_seconds) {
  for (int tries = 1;; ++tries) {
    try {
      return ask_once(request, descriptors, deadline, launch_seconds);
    } catch (const WorkerFailure& failure) {
      if (tries == kMostTries || !std::string_view(failure.what()).starts_with(kEndedFromOutside)) throw;
    }
  }
}

nlohmann::json Worker::ask_once(const nlohmann::json& request, std::span<const int> descriptors,
                                const Deadline& deadline, double launch_seconds) {
  if (deadline.passed()) throw Stopped();
  if (!process_) {
    process_ = spawner_ != nullptr
                   ? std::make_unique<Process>(*spawner_, environment_)
                   : std::make_unique<Process>(
                         command_, ProcessOptions{.own_group = true, .environment = environment_});
    received_.clear();
  }
  printed_.clear();
  process_->write(encode_message(request), descriptors);  // If it has died, its output ends too.

  Stage stage = Stage::setup;
  double seconds = kSetupSeconds;
  while (true) {
    nlohmann::json message = receive(stage, seconds, deadline);
    if (!message.contains("stage")) {
      if (message.value("tainted", false)) stop();
      if (!message.contains("failure")) return message;
      throw WorkerFailure(message["failure"], stage, message["log"]);
    }
    stage = message["stage"];
    seconds = stage == Stage::setup  ? kSetupSeconds
              : stage == Stage::load ? std::max(kCompileSeconds, launch_seconds)
                                     : launch_seconds + message["expected_seconds"].get<double>();
  }
}

nlohmann::json Worker::receive(Stage stage, double seconds, const Deadline& deadline) {
  const WallClock clock;
  std::array streams{pollfd{process_->output(), POLLIN, 0}, pollfd{process_->errors(), POLLIN, 0}};
  while (true) {
    if (auto message = take_message(received_)) return std::move(*message);
    if (deadline.passed()) {
      stop();
      throw Stopped();
    }
    // Read before the poll, so that a reply that came while this process was suspended still counts.
    const bool late = clock.seconds() > seconds;
    if (poll(streams.data(), streams.size(), kPollInterval.count()) < 0) continue;
    if (streams[1].revents != 0 && !read_available(streams[1].fd, printed_)) streams[1].fd = -1;
    keep_end(printed_, kMaxBufferedBytes);
    if (streams[0].revents == 0) {
      if (!late) continue;
      process_->signal(SIGUSR1);  // A Python worker prints its traceback before it ends.
      read_last_output();
      const char* const doing = stage == Stage::load ? "compiling" : "running";
      fail(Status::timeout, stage, fmt::format("it was still {} after {:.3g} s", doing, seconds));
    }
    if (!read_available(streams[0].fd, received_)) {
      process_->kill();  // A process that is already ending keeps its status.
      const ExitStatus end = process_->wait();
      read_last_output();
      if (ended_by_itself(end)) fail(Status::crash, stage, "the worker " + end.text());
      fail(Status::launch_error, stage, fmt::format("{}the worker {}", kEndedFromOutside, end.text()));
    }
  }
}

void Worker::read_last_output() {
  constexpr double kLongestWait = 0.2;
  pollfd errors{process_->errors(), POLLIN, 0};
  for (const WallClock clock; clock.seconds() < kLongestWait; keep_end(printed_, kMaxBufferedBytes)) {
    if (poll(&errors, 1, kPollInterval.count()) > 0 && !read_available(errors.fd, printed_)) return;
  }
}

void Worker::fail(Status status, Stage stage, const std::string& cause) {
  stop();
  printed_.resize(std::min(printed_.size(), printed_.rfind(kModuleList)));
  keep_end(printed_, kMaxPrintedBytes);
  throw WorkerFailure(status, stage, printed_.empty() ? cause : cause + '\n' + printed_);
}

}  // namespace tilesweep
