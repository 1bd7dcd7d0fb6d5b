#include "runtime/context.h"

#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <unordered_map>

#include "harness/harness.h"
#include "problem/miss_log.h"
#include "runtime/fallback.h"
#include "runtime/fork_guard.h"
#include "support/files.h"
#include "support/parallel.h"

namespace tilesweep {
namespace {

void warn(const std::string& message) { std::fprintf(stderr, "tilesweep: %s\n", message.c_str()); }

// A log that cannot be written is no reason to fail a model's step.
void log_miss(const Problem& problem) {
  static const std::optional<std::string> path = environment("TILESWEEP_MISS_LOG");
  static std::mutex mutex;
  static std::set<Problem> logged;
  static bool broken = false;
  if (!path) return;
  const std::lock_guard lock(mutex);
  if (broken || !logged.insert(problem).second) return;
  try {
    append_to_miss_log(*path, problem);
  } catch (const Error& error) {
    broken = true;
    warn(error.what());
  }
}

struct CallKey {
  Call call;
  const Family* family;
  std::uint64_t context;
  Backend backend;
  std::uint64_t tables;  // Their generation.

  bool operator==(const CallKey&) const = default;
};

struct HashCallKey {
  std::size_t operator()(const CallKey& key) const {
    constexpr std::size_t kOdd = 0x9e3779b97f4a7c15;
    return ((static_cast<std::size_t>(key.call.n) * kOdd + key.call.k) * kOdd + key.context) * kOdd +
           key.call.m;
  }
};

}  // namespace

StreamScope::StreamScope(Backend backend, Stream stream) : backend_(backend), stream_(stream) {
  // The first scope of a back end loads its driver.
  static constinit std::array<std::atomic<bool>, 3> loaded{};
  std::atomic<bool>& is_loaded = loaded[static_cast<std::size_t>(backend)];
  std::optional<ColdSection> cold;
  if (!is_loaded) cold.emplace();
  if (backend == Backend::cuda) cuda_.emplace(stream);
  if (backend == Backend::hip) hip_.emplace(stream);
  if (cold) is_loaded = true;
}

std::unique_ptr<Device> StreamScope::borrow_device() const {
  if (cuda_) return cuda_->borrow_device();
  return hip_ ? open_hip_device(hip_->index()) : open_device("cpu");
}

Context& Context::of(const StreamScope& scope) {
  static std::mutex mutex;
  static auto* const contexts = new std::map<std::pair<Backend, std::uint64_t>, std::unique_ptr<Context>>;
  const std::lock_guard lock(mutex);
  std::unique_ptr<Context>& context = (*contexts)[{scope.backend(), scope.id()}];
  if (!context) context = std::make_unique<Context>(scope.borrow_device());
  return *context;
}

Context::Context(std::unique_ptr<Device> device)
    : device_(std::move(device)),
      compiler_(open_compiler(device_->info().backend, device_->info().arch)),
      cache_(compiler_->identity()) {}

std::shared_ptr<const Selector> Context::current_selector() {
  const std::lock_guard lock(mutex_);
  if (const std::uint64_t now = tables_generation(); !selector_ || now != selector_generation_) {
    selector_ = std::make_shared<const Selector>(device_->info());
    selector_generation_ = now;
    for (const std::string& warning : selector_->warnings()) {
      if (warned_of_.insert(warning).second) warn(warning);
    }
  }
  return selector_;
}

std::unique_ptr<Plan> Context::plan_for(ConfigChoice& choice, const Family& family, const Call& call) {
  std::shared_ptr<const Function> function;
  choice = compilable_choice(std::move(choice), family, call, device_->info().arch,
                             [&](const Program& program) { function = function_of(program); });
  return choice.config.kernel().plan(choice.config.values, call, *device_, std::move(function));
}

PreparedCall Context::prepare(const Request& request, Stream stream) {
  const Family& family = *request.family;
  ConfigChoice selection = current_selector()->select(family, request.call);
  std::unique_ptr<Plan> plan = plan_for(selection, family, request.call);
  check_if_unproven(family, request.call, selection, stream);
  report(family.problem_for(request.call), selection);
  const std::size_t workspace_bytes = plan->workspace_bytes();
  if (workspace_bytes > request.workspace_bytes) workspaces_.reserve(stream);
  return {std::move(selection), std::move(plan), workspace_bytes, &workspaces_};
}

void Context::warm_up(std::span<const Request> requests, Stream stream) {
  const std::shared_ptr<const Selector> selector = current_selector();
  std::map<std::pair<const Family*, Call>, std::size_t> workspace_given;
  for (const Request& request : requests) {
    Call call = request.call;
    for (const std::int64_t m : selector->distinct_sizes(*request.family, request.call)) {
      call.m = m;
      workspace_given.emplace(std::pair(request.family, call), request.workspace_bytes);
    }
  }
  const std::vector calls(workspace_given.begin(), workspace_given.end());
  std::vector<ConfigChoice> selections(calls.size());
  std::mutex mutex;
  std::set<std::string> keys;
  parallel_for(calls.size(), [&](std::size_t i) {
    const auto& [family, call] = calls[i].first;
    selections[i] = selector->select(*family, call);
    const std::optional<Program> program = selections[i].config.program(call);
    if (!program) return;
    const std::string key = cache_.key(*program);
    if (const std::lock_guard lock(mutex); !keys.insert(key).second) return;
    try {
      binary_of(*program, key);
    } catch (const CompilerTooOld&) {
      return;  // Another config is chosen below.
    }
  });
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const auto& [family, call] = calls[i].first;
    if (plan_for(selections[i], *family, call)->workspace_bytes() > calls[i].second)
      workspaces_.reserve(stream);
    check_if_unproven(*family, call, selections[i], stream);
  }
}

void Context::convert(const four_bit::Weights& weights, Packing direction, Stream stream) {
  const std::int64_t panels = weights.matrices * weights.matrix_panels();
  // A kernel on the CPU is one thread, so there the panels are shared out among several launches.
  constexpr std::int64_t kRecordsPerCpuLaunch = 1024;
  const bool on_cpu = device_->info().backend == Backend::cpu;
  const std::int64_t at_once = on_cpu ? ceil_div(kRecordsPerCpuLaunch, weights.panel_records()) : panels;
  for (const PackingStep& step : packing_steps(weights, direction)) {
    const std::shared_ptr<const Function> function = function_of(harness_program(step.job));
    const auto launch = [&](std::size_t part) {
      const std::int64_t first = static_cast<std::int64_t>(part) * at_once;
      four_bit::Panels job{weights, first, std::min(at_once, panels - first)};
      void* argument = &job;
      const std::int64_t blocks = job_blocks(device_->info(), job.count * step.cells_per_panel);
      function->launch({.grid = {blocks}, .block = {harness::kThreads}}, &argument, stream);
    };
    if (at_once >= panels) {
      launch(0);
    } else {
      parallel_for(ceil_div(panels, at_once), launch);
    }
  }
}

void Context::check_if_unproven(const Family& family, const Call& call, const ConfigChoice& selection,
                                Stream stream) {
  const bool ours = selection.config.space->origin() == Origin::bundled;
  if (ours && !selection.tuned && needs_self_check(device_->info()))
    self_check_.require(family, selection.config, call, stream);
}

std::string Context::binary_of(const Program& program, const std::string& key) {
  std::unique_lock lock(mutex_);
  Binary& entry = binaries_[key];
  if (!entry.valid())
    entry = std::async(std::launch::deferred, [this, program] { return cache_.get(program, *compiler_); });
  const Binary binary = entry;
  lock.unlock();
  try {
    return binary.get();
  } catch (const CompilerTooOld&) {
    throw;  // It is remembered, and costs no second compile.
  } catch (...) {
    lock.lock();
    binaries_.erase(key);  // The cause may pass, as a full disk does.
    throw;
  }
}

std::shared_ptr<const Function> Context::function_of(const Program& program) {
  const std::string key = cache_.key(program);
  if (const std::lock_guard lock(mutex_); functions_.contains(key)) return functions_.at(key);
  const std::string binary = binary_of(program, key);
  const std::lock_guard lock(mutex_);
  binaries_.erase(key);
  if (!functions_.contains(key)) functions_.emplace(key, device_->load(binary, program.entry));
  return functions_.at(key);
}

void Context::report(const Problem& problem, const ConfigChoice& selection) {
  if (!selection.tuned) log_miss(problem);
  if (selection.note.empty()) return;
  const std::lock_guard lock(mutex_);
  const std::string warning =
      selection.file.empty() ? selection.note : fmt::format("{} is {}", selection.file, selection.note);
  if (warned_of_.insert(warning).second) warn(warning);
}

const PreparedCall& prepared_call(const Request& request, const StreamScope& scope) {
  // A plan is for one M, and a server sees thousands. Making one again takes microseconds.
  constexpr std::size_t kMostPlans = 16384;
  thread_local std::unordered_map<CallKey, PreparedCall, HashCallKey> plans;
  const CallKey key{request.call, request.family, scope.id(), request.backend, tables_generation()};
  if (const auto known = plans.find(key); known != plans.end()) return known->second;
  const ColdSection cold;
  if (plans.size() >= kMostPlans) plans.clear();
  return plans.emplace(key, Context::of(scope).prepare(request, scope.stream())).first->second;
}

}  // namespace tilesweep
