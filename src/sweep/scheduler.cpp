#include "sweep/scheduler.h"

#include <algorithm>

#include "support/parallel.h"

namespace tilesweep {
namespace {

// At most twice this many searches are open, which bounds the memory.
constexpr std::size_t kBatch = 64;

constexpr std::size_t kHintsPerProblem = 2;
// No slice goes on for longer, so that other searches get their turn.
constexpr double kLongestSliceSeconds = 3;

}  // namespace

Scheduler::Scheduler(const KernelProvider& kernels, const DeviceInfo& device, double timeout,
                     const Deadline& deadline, Progress& progress, OnFinished on_finished)
    : tables_(device),
      deadline_(deadline),
      progress_(progress),
      on_finished_(std::move(on_finished)),
      pool_(kernels, device, timeout, progress, [this] {
        const std::lock_guard lock(mutex_);
        changed_.notify_all();
      }) {}

SearchTask::SliceLimits Scheduler::compile_limits(const CompileBudget& budget, double rank) const {
  return {.programs = budget.programs_per_round(usable_cores(), slots_.size() + unopened_, fed_),
          .least_gain = budget.least_gain(),
          .rank = rank};
}

void Scheduler::add_findings(const Problem& problem, Findings findings) {
  const std::lock_guard lock(mutex_);
  neighbours_.set(problem, std::move(findings));
}

void Scheduler::open(const Entry& entry, std::size_t rank) {
  SearchHistory& history = *entry.history;
  auto task = std::make_unique<SearchTask>(history, pool_, entry.depth, entry.incumbent);
  std::unique_lock lock(mutex_);
  SearchTask::SliceLimits limits = compile_limits(pool_.budget(), static_cast<double>(rank));
  limits.neighbours = neighbours_.of(history.subject().problem);
  lock.unlock();
  bool needed = false;
  try {
    needed = history.failure.empty() && !deadline_.passed() && task->open(limits, tables_);
  } catch (const UsageError& error) {
    history.failure = error.what();
  }
  if (!needed && !deadline_.passed()) on_finished_(history);

  lock.lock();
  const Family& family = *history.subject().family;
  if (needed && families_.insert(&family).second)
    std::ranges::copy(pool_.request_setup(family), std::back_inserter(setup_builds_));
  if (needed) {
    const double finishing_seconds = task->finishing_seconds();
    slots_.push_back({std::move(task), limits.rank, finishing_seconds});
  }
  --unopened_;
  changed_.notify_all();
}

void Scheduler::feed(std::size_t count, const std::function<Entry(std::size_t index)>& entry) {
  const std::size_t first_rank = fed_;
  {
    const std::lock_guard lock(mutex_);
    fed_ += count;
    unopened_ += count;
  }
  for (std::size_t first = 0; first < count; first += kBatch) {
    wait_until_open_at_most(kBatch);
    parallel_for(std::min(kBatch, count - first),
                 [&](std::size_t i) { open(entry(first + i), first_rank + first + i); });
    if (deadline_.passed()) throw Stopped();
  }
}

void Scheduler::wait_until_open_at_most(std::size_t searches) {
  for (std::unique_lock lock(mutex_); slots_.size() > searches; changed_.wait_for(lock, kPollInterval)) {
    if (deadline_.passed()) throw Stopped();
  }
}

void Scheduler::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

bool Scheduler::wait_for_work() {
  std::unique_lock lock(mutex_);
  while (slots_.empty() && !finished() && !deadline_.passed()) changed_.wait_for(lock, kPollInterval);
  return !slots_.empty();
}

Scheduler::Slot* Scheduler::take(SearchTask::SliceLimits& limits) {
  for (std::unique_lock lock(mutex_); !finished(); changed_.wait_for(lock, kPollInterval)) {
    if (deadline_.passed()) throw Stopped();
    double finishing = 0;
    for (const Slot& slot : slots_) finishing += slot.finishing_seconds;
    const double spare = deadline_.remaining() - finishing / devices_ - 0.1;
    out_of_time_ = out_of_time_ || spare <= 0;
    if (!std::ranges::all_of(setup_builds_, [](const Build* build) { return build->finished.load(); }))
      continue;

    // Once the budget is nearly spent, searches that have a result to confirm come first, the quickest of
    // them first.
    const auto order = [this](const Slot& slot) {
      return out_of_time_ && slot.finishing_seconds > 0 ? std::pair(0, slot.finishing_seconds)
                                                        : std::pair(1, slot.rank);
    };
    Slot* pick = nullptr;
    for (Slot& slot : slots_) {
      if (slot.busy || !(slot.task->ready() || order(slot).first == 0)) continue;
      if (pick == nullptr || order(slot) < order(*pick)) pick = &slot;
    }
    if (pick == nullptr) continue;
    pick->busy = true;
    // Under a budget, every problem gets a first result before any gets a better one.
    const CompileBudget budget = pool_.budget();
    pick->rank += deadline_.limited() ? static_cast<double>(fed_) : budget.round_lag();
    const double searches_each = std::max(1.0, static_cast<double>(slots_.size() + unopened_) / devices_);
    limits = compile_limits(budget, pick->rank);
    limits.seconds = std::min(kLongestSliceSeconds, spare / searches_each);
    limits.remaining = deadline_.remaining();
    limits.out_of_time = out_of_time_;
    limits.neighbours = neighbours_.of(pick->task->history().subject().problem);
    return pick;
  }
  return nullptr;
}

void Scheduler::release(Slot& slot, bool done) {
  SearchHistory& history = slot.task->history();
  Findings findings;
  for (const Config& config : history.leaders(kHintsPerProblem)) findings.leaders.push_back(config.text());
  if (history.subject().family->is_users()) findings.sample = sample_of(history.measurements());
  if (done) on_finished_(history);
  const std::lock_guard lock(mutex_);
  if (!findings.leaders.empty()) neighbours_.set(history.subject().problem, std::move(findings));
  slot.finishing_seconds = slot.task->finishing_seconds();
  slot.progress = slot.task->progress();
  slot.busy = false;
  if (done) slots_.remove_if([&](const Slot& other) { return &other == &slot; });
  double partial = 0;
  for (const Slot& open : slots_) partial += open.progress;
  progress_.partial = partial;
  changed_.notify_all();
}

void Scheduler::serve(Measurer& measurer, TimeSpent& spent, const Notify& notify) {
  {
    const std::lock_guard lock(mutex_);
    ++devices_;
  }
  while (true) {
    SearchTask::SliceLimits limits;
    Slot* slot = nullptr;
    {
      const ScopedTimer timer(spent.compile_wait, measurer);
      slot = take(limits);
    }
    if (slot == nullptr) return;
    SearchHistory& history = slot->task->history();
    bool done = true;
    try {
      // The CPU's times would count the compilers that share its cores.
      const std::shared_ptr<void> quiet = history.on_cpu() ? pool_.hold(deadline_) : nullptr;
      ++progress_.measuring;
      done = slot->task->run_slice(measurer, limits, spent, about(history, notify));
    } catch (const WorkerFailure& failure) {
      history.failure = failure.what();
    }
    --progress_.measuring;
    release(*slot, done);
  }
}

}  // namespace tilesweep
