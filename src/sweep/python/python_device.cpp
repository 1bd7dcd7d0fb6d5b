#include "sweep/python/python_device.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "device/cuda/nvml.h"
#include "harness/harness.h"

namespace tilesweep {
namespace {

// Once this many configs could not be captured, and none could, the rest are not tried.
constexpr std::size_t kMostUncapturable = 2;
// What follows a skipped launch reads memory that nothing has written. After this many traces in a row have
// crashed, each ends at its first launch.
constexpr int kMostCrashedTraces = 2;
constexpr double kShortestTraceLimit = 5;
constexpr int kMostNewWorkers = 3;

}  // namespace

PythonDevice::PythonDevice(Spawner& server, const Family& family, DeviceInfo device, Warn warn)
    : family_(family),
      device_(std::move(device)),
      warn_(std::move(warn)),
      worker_(server, {"TILESWEEP_WORKER_DEVICE=" + device_.id}) {}

std::shared_ptr<void> PythonDevice::take_turn() {
  std::unique_lock lock(mutex_);
  turn_changed_.wait(lock, [this, turn = turns_taken_++] { return turn == turns_ended_; });
  return {this, [this](void*) {
            const std::lock_guard ending(mutex_);
            ++turns_ended_;
            turn_changed_.notify_all();
          }};
}

bool PythonDevice::is_eager(const nlohmann::json& config) const {
  return device_.backend == Backend::cpu || uncapturable_.contains(config) ||
         (!any_captured_ && uncapturable_.size() >= kMostUncapturable);
}

void PythonDevice::adapt(const nlohmann::json& reply, const nlohmann::json& config) {
  if (reply["needs"] == "copies") copies_all_inputs_ = true;
  if (reply["needs"] != "eager") return;
  if (uncapturable_.empty())
    warn_("a call that a graph cannot hold is timed eagerly: " + reply.at("log").get<std::string>());
  uncapturable_.insert(config);
}

// A reply with "needs" asks for the same step again, in a new process.
nlohmann::json PythonDevice::ask(Job& job, nlohmann::json request) {
  const nlohmann::json config = request.value("config", nlohmann::json());
  request.update(
      {{"m", job.problem.m}, {"key", job.problem.key}, {"eviction_bytes", eviction_bytes(device_)}});
  for (int workers = 1;; ++workers) {
    request["copies"] = copies_all_inputs_;
    if (!config.is_null()) request["eager"] = is_eager(config);
    nlohmann::json reply = worker_.ask(request, job.deadline, job.launch_seconds);
    job.reference_seconds += reply.value("reference_seconds", 0.0);
    if (!reply.contains("needs")) return reply;
    if (workers > kMostNewWorkers) throw WorkerFailure(Status::wrong, Stage::run, reply.at("log"));
    adapt(reply, config);
  }
}

nlohmann::json PythonDevice::default_configs(const Problem& problem, const Deadline& deadline) {
  const std::shared_ptr<void> turn = take_turn();
  Job job{problem, deadline};
  nlohmann::json configs = ask(job, {{"op", "defaults"}}).at("configs");
  for (const nlohmann::json& config : configs) defaults_[problem].try_emplace(config, false);
  return configs;
}

PythonDevice::Trace PythonDevice::trace(const Problem& problem, const nlohmann::json& config,
                                        const Deadline& deadline, double launch_seconds) {
  const std::shared_ptr<void> turn = take_turn();
  Job job{problem, deadline, std::max(launch_seconds, kShortestTraceLimit)};
  const bool first_only = traces_crashed_ >= kMostCrashedTraces;
  try {
    const nlohmann::json reply = ask(job, {{"op", "trace"}, {"config", config}, {"first_only", first_only}});
    if (!first_only) traces_crashed_ = 0;
    return {reply.at("programs"), reply.at("complete")};
  } catch (const WorkerFailure& failure) {
    if (failure.stage == Stage::setup) throw;
    // Whether the config itself is at fault shows when it is measured.
    ++traces_crashed_;
    return {};
  }
}

std::vector<double> PythonDevice::time_launches(Job& job, const nlohmann::json& config, int warm_up,
                                                int launches, double us, bool cold) {
  const nlohmann::json reply =
      ask(job, {{"op", "time"},
                {"config", config},
                {"launches", warm_up + launches},
                {"cold", cold},
                {"expected_seconds", kTimeoutFactor * (warm_up + launches + 2) * us * 1e-6}});
  const std::vector<double> periods = reply.at("periods");
  return {periods.begin() + warm_up, periods.end()};
}

LaunchTimer PythonDevice::timer_for(Job& job, const std::vector<nlohmann::json>& configs, double us) {
  const bool eager = is_eager(configs.front());
  const auto stamps_alone = [this, &job, eager](int warm_up, int launches) {
    const std::vector<double> periods =
        ask(job, {{"op", "stamps"}, {"eager", eager}, {"launches", warm_up + launches}}).at("periods");
    return std::vector(periods.begin() + warm_up, periods.end());
  };
  if (!stamp_us_.contains(eager)) stamp_us_[eager] = summarize_samples(stamps_alone(2, kMaxLaunches)).us;

  const auto run = [=, this, &job](std::optional<std::size_t> plan, int warm_up, int launches) {
    return plan ? time_launches(job, configs[*plan], warm_up, launches, us) : stamps_alone(warm_up, launches);
  };
  const auto sustain = [=, this, &job](std::size_t plan, double seconds) {
    constexpr int kSamples = 4;
    const double rough_us = time_launches(job, configs[plan], 0, 1, us).front();
    const int each = static_cast<int>(std::ceil(1e6 * seconds / (2 * kSamples) / std::max(rough_us, 20.0)));
    // Evicting the cache between launches would let the device rest.
    const std::vector<double> periods =
        time_launches(job, configs[plan], kSamples * each, kSamples * each, us, false);
    std::vector<double> means;
    for (auto part = periods.begin(); part != periods.end(); part += each)
      means.push_back(std::accumulate(part, part + each, 0.0) / each);
    return means;
  };
  return {run, sustain, stamp_us_[eager], device_.backend != Backend::cpu};
}

Attempt PythonDevice::screen(Job& job, const nlohmann::json& config, double best_us) {
  const double period = ask(job, {{"op", "check"}, {"config", config}}).at("period");
  any_captured_ = any_captured_ || !is_eager(config);
  const LaunchTimer timer = timer_for(job, {config}, period);
  const double us = period - timer.stamp_us;
  const int launches = screening_launches(us, best_us, timer.on_gpu, true);
  if (launches == 0) return {.timing = {.us = us, .samples = 1}};
  return {.timing = time_briefly(timer, 0, launches)};
}

Attempt PythonDevice::attempt(Job& job, const nlohmann::json& request) {
  const nlohmann::json config = config_of(request.at("config"));
  const double us = request.at("us");
  std::map<nlohmann::json, bool>& defaults = defaults_[job.problem];
  const auto as_default = defaults.find(config);
  if (as_default != defaults.end()) as_default->second = false;
  Attempt result;
  if (request.at("op") == WorkerOp::screen) {
    result = screen(job, config, us);
  } else {
    ask(job, {{"op", "verify"},
              {"config", config},
              {"runs", kConfirmingRuns},
              {"expected_seconds", kTimeoutFactor * us * 1e-6}});
  }
  if (as_default != defaults.end()) as_default->second = true;
  return result;
}

RoundResult PythonDevice::time_in_turn(Job& job, const nlohmann::json& request) {
  const double us = request.at("us");
  std::vector<nlohmann::json> configs;
  for (const nlohmann::json& message : request.at("configs")) configs.push_back(config_of(message));
  std::vector<std::size_t> peers;
  for (const auto& [config, passed] : defaults_[job.problem]) {
    if (!passed || !request.at("vendor")) continue;
    peers.push_back(std::ranges::find(configs, config) - configs.begin());
    if (peers.back() == configs.size()) configs.push_back(config);
  }
  // This captures their graphs before the round's time begins.
  for (const nlohmann::json& config : configs) time_launches(job, config, 0, 0, us);

  const auto measure = request.at("sustained") ? time_sustained : tilesweep::time_in_turn;
  RoundResult result{.timings = measure(timer_for(job, configs, us), configs.size(), request.at("seconds"))};
  if (!peers.empty()) {
    const auto time_of = [&](std::size_t i) { return result.timings[i].us; };
    result.vendor = kDefaultPeer;
    result.vendor_us = time_of(std::ranges::min(peers, {}, time_of));
  }
  result.timings.resize(request.at("configs").size());
  if (device_.backend == Backend::cuda) result.conditions = cuda::read_conditions(device_.uuid);
  return result;
}

nlohmann::json PythonDevice::config_of(const nlohmann::json& message) const {
  return Config{family_.spaces.front().get(), message.at("values")}.to_json();
}

nlohmann::json PythonDevice::answer(const nlohmann::json& request, const Deadline& deadline,
                                    double launch_seconds) {
  const std::shared_ptr<void> turn = take_turn();
  const WorkerOp op = request.at("op");
  Job job{request.value("problem", Problem()), deadline, launch_seconds};
  nlohmann::json result;
  if (op == WorkerOp::open) {
    ask(job, {{"op", "open"}});
  } else if (op == WorkerOp::time_in_turn) {
    result = time_in_turn(job, request);
  } else {
    result = attempt(job, request);
  }
  return {{"result", result}, {"reference_seconds", job.reference_seconds}};
}

}  // namespace tilesweep
