#include "sweep/workers/compile_pool.h"

#include "support/parallel.h"

namespace tilesweep {

CompilePool::CompilePool(const KernelProvider& kernels, const DeviceInfo& device, double timeout,
                         Progress& progress, std::function<void()> on_finished)
    : kernels_(kernels),
      device_(device),
      timeout_(timeout),
      progress_(progress),
      on_finished_(std::move(on_finished)) {
  for (int core = 0; core < usable_cores(); ++core) threads_.emplace_back([this] { work(); });
}

CompilePool::~CompilePool() {
  {
    const std::lock_guard lock(mutex_);
    closing_.cancel();
  }
  wake_.notify_all();
  threads_.clear();
}

CompilePool::Entry& CompilePool::entry_for(const CompileJob& job) {
  const std::lock_guard lock(mutex_);
  const auto [entry, fresh] = entries_.try_emplace(job.id);
  if (fresh) entry->second.build.finished = job.cached;
  return entry->second;
}

const Build& CompilePool::find(const Config& config, const Problem& problem, const Call& call) {
  const std::optional<std::string> id = kernels_.compile_id(config, problem, call, device_);
  if (!id) return entry_for({.cached = true}).build;
  if (const std::lock_guard lock(mutex_); entries_.contains(*id)) return entries_.at(*id).build;
  return entry_for(kernels_.compile_job(config, problem, device_)).build;
}

const Build& CompilePool::request(const Config& config, const Problem& problem, double rank) {
  return enqueue(kernels_.compile_job(config, problem, device_), rank, false);
}

void CompilePool::compile_all(std::span<const std::pair<Config, Problem>> jobs, const Deadline& deadline) {
  std::vector<const Build*> builds;
  for (const auto& [config, problem] : jobs) {
    try {
      const Call call = kernels_.family(problem.family).call_for(problem);
      if (!find(config, problem, call).finished) builds.push_back(&request(config, problem, 0));
    } catch (const UsageError&) {
      continue;  // Measuring the problem reports it.
    }
  }
  std::unique_lock lock(mutex_);
  for (const Build* build : builds) {
    for (; !build->finished; idle_.wait_for(lock, kPollInterval)) {
      if (deadline.passed()) throw Stopped();
    }
  }
}

std::vector<const Build*> CompilePool::request_setup(const Family& family) {
  std::vector<const Build*> builds;
  for (CompileJob& job : kernels_.setup_jobs(family, device_))
    builds.push_back(&enqueue(std::move(job), -1, true));
  return builds;
}

CompileBudget CompilePool::budget() const {
  // One or two may have been unlucky, or have found that another process had just cached them.
  constexpr std::size_t kFewestSamples = 3;
  const std::lock_guard lock(mutex_);
  return seconds_.size() < kFewestSamples ? CompileBudget() : CompileBudget(seconds_[seconds_.size() / 2]);
}

const Build& CompilePool::enqueue(CompileJob job, double rank, bool is_setup) {
  Entry& entry = entry_for(job);
  const std::lock_guard lock(mutex_);
  if (entry.build.finished) return entry.build;
  if (!entry.build.requested.exchange(true)) {
    entry.is_setup = is_setup;
    queue_.emplace(rank, std::pair(&entry, std::move(job.request)));
    ++progress_.compiles.total;
    wake_.notify_one();
    return entry.build;
  }
  const auto queued = std::find_if(queue_.upper_bound(rank), queue_.end(),
                                   [&](const auto& item) { return item.second.first == &entry; });
  if (queued != queue_.end()) queue_.emplace(rank, std::move(queue_.extract(queued).mapped()));
  return entry.build;
}

std::shared_ptr<void> CompilePool::hold(const Deadline& deadline) {
  std::shared_ptr<void> token(this, [this](void*) {
    const std::lock_guard lock(mutex_);
    --holds_;
    wake_.notify_all();
  });
  std::unique_lock lock(mutex_);
  for (++holds_; running_ > 0; idle_.wait_for(lock, kPollInterval)) {
    if (deadline.passed()) throw Stopped();
  }
  return token;
}

std::variant<double, Attempt> CompilePool::compile(Responder& worker, nlohmann::json request) const {
  request.update({{"op", WorkerOp::compile}, {"backend", device_.backend}, {"arch", device_.arch}});
  try {
    return worker.ask(request, closing_, timeout_).value("seconds", CompileBudget::kUsualSeconds);
  } catch (const WorkerFailure& failure) {
    return Attempt{.status = failure.status == Status::timeout ? Status::timeout : Status::compile_error,
                   .log = failure.what()};
  } catch (const Error& error) {
    return Attempt{.status = Status::compile_error, .log = error.what()};
  }
}

void CompilePool::work() {
  const std::unique_ptr<Responder> worker = kernels_.start_worker({"TMPDIR=" + scratch_.path().string()});
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [this] { return (!queue_.empty() && holds_ == 0) || closing_.passed(); });
    if (closing_.passed()) return;
    auto [entry, request] = std::move(queue_.extract(queue_.begin()).mapped());
    ++running_;
    const double usual = seconds_.empty() ? CompileBudget::kUsualSeconds : seconds_[seconds_.size() / 2];
    entry->build.overdue_at =
        std::chrono::steady_clock::now() + std::chrono::seconds(static_cast<int>(std::max(3.0, 4 * usual)));
    lock.unlock();
    std::variant<double, Attempt> outcome;
    try {
      outcome = compile(*worker, std::move(request));
    } catch (const Stopped&) {
      return;
    }
    if (const auto* failure = std::get_if<Attempt>(&outcome)) entry->build.failure = *failure;
    entry->build.finished = true;
    ++progress_.compiles.done;
    lock.lock();
    if (const auto* seconds = std::get_if<double>(&outcome); seconds != nullptr && !entry->is_setup)
      seconds_.insert(std::ranges::upper_bound(seconds_, *seconds), *seconds);
    --running_;
    lock.unlock();
    idle_.notify_all();
    on_finished_();
  }
}

}  // namespace tilesweep
