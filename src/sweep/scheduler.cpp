#include "sweep/scheduler.h"

#include <algorithm>
#include <cmath>

#include "support/parallel.h"

namespace tilesweep {
namespace {

// At most twice this many searches are open, which bounds the memory.
constexpr std::size_t kBatch = 64;
constexpr std::size_t kFewestPrograms = 3;
constexpr std::size_t kMostPrograms = 16;
// A search's next wave of compiles queues behind the first waves of this many later ones. It gains from their
// programs, and its final round still overlaps the compiles of the rest.
constexpr double kWaveLag = 14;
constexpr std::size_t kHintingProblems = 5;
constexpr std::size_t kHintsPerProblem = 2;
constexpr int kHintReach = 200;  // How many entries are looked at on each side of a problem.
// No visit goes on for longer, so that other searches get their turn.
constexpr double kLongestVisitSeconds = 3;

double shape_distance(const Problem& a, const Problem& b) {
  const auto gap = [](std::int64_t x, std::int64_t y) {
    return std::abs(std::log(static_cast<double>(x) / static_cast<double>(y)));
  };
  return 2 * gap(a.m, b.m) + gap(a.n, b.n) + 0.5 * gap(a.k, b.k) + gap(a.groups, b.groups);
}

}  // namespace

Scheduler::Scheduler(const DeviceInfo& device, double timeout, const Deadline& deadline, Progress& progress,
                     OnFinished on_finished)
    : tables_(device),
      deadline_(deadline),
      progress_(progress),
      on_finished_(std::move(on_finished)),
      pool_(device, timeout, progress, [this] {
        const std::lock_guard lock(mutex_);
        changed_.notify_all();
      }) {}

std::size_t Scheduler::programs_per_wave() const {
  // Cores that would idle widen the search. So does a short run, whose problems have few programs to share.
  constexpr std::size_t kProgramsPerCore = 6;
  const auto cores = static_cast<std::size_t>(usable_cores());
  const std::size_t searches = std::max<std::size_t>(1, slots_.size() + unopened_);
  return std::clamp(std::max(cores / searches, kProgramsPerCore * cores / std::max<std::size_t>(1, fed_)),
                    kFewestPrograms, kMostPrograms);
}

void Scheduler::add_hint(const Problem& problem, const std::string& config) {
  const std::lock_guard lock(mutex_);
  hints_[problem] = {config};
}

void Scheduler::open(const Entry& entry, std::size_t rank) {
  SearchHistory& history = *entry.history;
  auto task = std::make_unique<SearchTask>(history, pool_, entry.depth, entry.incumbent);
  std::unique_lock lock(mutex_);
  const SearchTask::VisitLimits limits{.programs = programs_per_wave(), .rank = static_cast<double>(rank)};
  lock.unlock();
  bool needed = false;
  try {
    needed = history.failure.empty() && !deadline_.passed() && task->open(limits, tables_);
  } catch (const UsageError& error) {
    history.failure = error.what();
  }
  std::vector<const Build*> harness;
  if (needed) {
    for (Program& program : harness_programs(history.subject().family->operation)) {
      harness.push_back(&pool_.request(std::move(program), -1));
    }
  } else if (!deadline_.passed()) {
    on_finished_(history);
  }
  lock.lock();
  for (const Build* build : harness) {
    if (std::ranges::count(harness_builds_, build) == 0) harness_builds_.push_back(build);
  }
  if (needed) {
    const double closing_seconds = task->closing_seconds();
    slots_.push_back({std::move(task), limits.rank, closing_seconds});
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

std::vector<std::string> Scheduler::hints_for(const Problem& problem) const {
  std::vector<std::pair<double, const std::vector<std::string>*>> nearby;
  auto other = hints_.lower_bound(problem);
  for (int step = 0; step < kHintReach && other != hints_.begin(); ++step) --other;
  for (int step = 0; step < 2 * kHintReach && other != hints_.end(); ++step, ++other) {
    if (other->first.family != problem.family || other->first == problem) continue;
    nearby.emplace_back(shape_distance(other->first, problem), &other->second);
  }
  std::ranges::stable_sort(nearby, {}, [](const auto& entry) { return entry.first; });
  nearby.resize(std::min(nearby.size(), kHintingProblems));
  std::vector<std::string> hints;
  for (const auto& [distance, configs] : nearby) hints.insert(hints.end(), configs->begin(), configs->end());
  return hints;
}

Scheduler::Slot* Scheduler::take(SearchTask::VisitLimits& limits) {
  for (std::unique_lock lock(mutex_); !finished(); changed_.wait_for(lock, kPollInterval)) {
    if (deadline_.passed()) throw Stopped();
    double closing = 0;
    for (const Slot& slot : slots_) closing += slot.closing_seconds;
    const double spare = deadline_.remaining() - closing / devices_ - 0.1;
    hurry_ = hurry_ || spare <= 0;
    if (!std::ranges::all_of(harness_builds_, [](const Build* build) { return build->finished.load(); }))
      continue;

    // In a hurry, results that can be made safe come first, and the cheapest of them.
    const auto order = [this](const Slot& slot) {
      return hurry_ && slot.closing_seconds > 0 ? std::pair(0, slot.closing_seconds)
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
    pick->rank += deadline_.limited() ? static_cast<double>(fed_) : kWaveLag;
    const double searches_each = std::max(1.0, static_cast<double>(slots_.size() + unopened_) / devices_);
    limits = {.programs = programs_per_wave(),
              .rank = pick->rank,
              .seconds = std::min(kLongestVisitSeconds, spare / searches_each),
              .remaining = deadline_.remaining(),
              .hurry = hurry_,
              .hints = hints_for(pick->task->history().subject().problem)};
    return pick;
  }
  return nullptr;
}

void Scheduler::give_back(Slot& slot, bool done) {
  SearchHistory& history = slot.task->history();
  std::vector<std::string> leaders;
  for (const Config& config : history.leaders(kHintsPerProblem)) leaders.push_back(config.text());
  if (done) on_finished_(history);
  const std::lock_guard lock(mutex_);
  if (!leaders.empty()) hints_[history.subject().problem] = std::move(leaders);
  slot.closing_seconds = slot.task->closing_seconds();
  slot.busy = false;
  if (done) slots_.remove_if([&](const Slot& other) { return &other == &slot; });
  changed_.notify_all();
}

void Scheduler::serve(Measurer& measurer, TimeSpent& spent, const Notify& notify) {
  {
    const std::lock_guard lock(mutex_);
    ++devices_;
  }
  while (true) {
    SearchTask::VisitLimits limits;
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
      done = slot->task->visit(measurer, limits, spent, about(history, notify));
    } catch (const WorkerFailure& failure) {
      history.failure = failure.what();
    }
    --progress_.measuring;
    give_back(*slot, done);
  }
}

}  // namespace tilesweep
