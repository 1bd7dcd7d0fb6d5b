#include "sweep/workers/compile_pool.h"

#include "support/parallel.h"

namespace tilesweep {

CompilePool::CompilePool(const DeviceInfo& device, double timeout, Progress& progress,
                         std::function<void()> on_finished)
    : device_(device),
      timeout_(timeout),
      progress_(progress),
      on_finished_(std::move(on_finished)),
      cache_(device.compiler) {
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

CompilePool::Entry& CompilePool::entry_for(const Program& program) {
  const std::string key = cache_.key(program);
  std::unique_lock lock(mutex_);
  if (const auto known = entries_.find(key); known != entries_.end()) return known->second;
  lock.unlock();
  const bool cached = cache_.contains(key);
  lock.lock();
  const auto [entry, fresh] = entries_.try_emplace(key);
  if (fresh) entry->second.build.finished = cached;
  return entry->second;
}

const Build& CompilePool::find(const Program& program) { return entry_for(program).build; }

const Build& CompilePool::request(Program program, double rank) {
  Entry& entry = entry_for(program);
  const std::lock_guard lock(mutex_);
  if (entry.build.finished) return entry.build;
  if (!std::exchange(entry.requested, true)) {
    queue_.emplace(rank, std::pair(&entry, std::move(program)));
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
  for (++holds_; running_ > 0; rested_.wait_for(lock, kPollInterval)) {
    if (deadline.passed()) throw Stopped();
  }
  return token;
}

std::optional<Attempt> CompilePool::compile(Worker& worker, const Program& program) const {
  try {
    worker.ask({{"op", WorkerOp::compile},
                {"backend", device_.backend},
                {"arch", device_.arch},
                {"program", program}},
               closing_, timeout_);
    return std::nullopt;
  } catch (const WorkerFailure& failure) {
    return Attempt{.status = failure.status == Status::timeout ? Status::timeout : Status::compile_error,
                   .log = failure.what()};
  } catch (const Error& error) {
    return Attempt{.status = Status::compile_error, .log = error.what()};
  }
}

void CompilePool::work() {
  Worker worker({"TMPDIR=" + scratch_.path().string()});
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait(lock, [this] { return (!queue_.empty() && holds_ == 0) || closing_.passed(); });
    if (closing_.passed()) return;
    const auto [entry, program] = std::move(queue_.extract(queue_.begin()).mapped());
    ++running_;
    lock.unlock();
    try {
      entry->build.failure = compile(worker, program);
    } catch (const Stopped&) {
      return;
    }
    entry->build.finished = true;
    ++progress_.compiles.done;
    lock.lock();
    --running_;
    lock.unlock();
    rested_.notify_all();
    on_finished_();
  }
}

}  // namespace tilesweep
