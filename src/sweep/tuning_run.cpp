#include "sweep/tuning_run.h"

#include <algorithm>
#include <future>
#include <ranges>

#include "sweep/bucket_comparison.h"

namespace tilesweep {
namespace {

// The rest is for the driver, the eviction buffer and the vendor's library.
constexpr double kUsableMemory = 0.9;
constexpr int kMostSplits = 2;

// Empty if the device has room for the problem.
std::string lack_of_memory(const SearchHistory& history) {
  const double needed = testbed_bytes(history.subject().family->operation, history.call());
  const auto memory = static_cast<double>(history.subject().provenance.device.memory_bytes);
  if (needed <= kUsableMemory * memory) return {};
  return fmt::format("tuning it needs {:.4g} GB of memory, and the device has {:.4g} GB", needed / 1e9,
                     memory / 1e9);
}

// Empty unless the problem has failed.
std::string failure_of(const SearchHistory& history) {
  if (!history.failure.empty() || !history.verdict() || history.verdict()->winner) return history.failure;
  const std::vector<Measurement>& all = history.measurements();
  if (all.empty() || !history.leaders(1).empty()) return {};
  return fmt::format("none of {} configs is right; {}, for one, has the status {}: {}", all.size(),
                     all[0].config, status_name(all[0].status), all[0].log);
}

}  // namespace

bool run_together(const std::vector<std::function<void()>>& jobs, Deadline& deadline) {
  std::vector<std::future<bool>> futures;
  futures.reserve(jobs.size());
  for (const std::function<void()>& job : jobs) {
    futures.push_back(std::async(std::launch::async, [&] {
      try {
        job();
        return true;
      } catch (const Stopped&) {
        return false;
      } catch (...) {
        deadline.cancel();
        throw;
      }
    }));
  }
  bool finished = true;
  for (std::future<bool>& future : futures) finished = future.get() && finished;
  return finished;
}

TuningRun::TuningRun(const TuneRequest& request, Database& database, DeviceInfo device,
                     std::vector<Measurer> measurers, Deadline& deadline, Hooks hooks)
    : request_(request),
      database_(database),
      device_(std::move(device)),
      measurers_(std::move(measurers)),
      deadline_(deadline),
      hooks_(std::move(hooks)),
      spent_(measurers_.size()) {}

Subject TuningRun::subject_for(const Problem& problem) const {
  const Family& family = request_.own_family != nullptr ? *request_.own_family : family_named(problem.family);
  return {&family, problem, {device_, family.hash(device_.arch)}};
}

SearchHistory& TuningRun::history_of(const Problem& problem) {
  const std::lock_guard lock(histories_mutex_);
  if (const auto known = histories_.find(problem); known != histories_.end()) return known->second;
  SearchHistory& history = histories_.try_emplace(problem, database_, subject_for(problem)).first->second;
  history.failure = lack_of_memory(history);
  return history;
}

void TuningRun::report_finished(SearchHistory& history) {
  if (const std::string failure = failure_of(history); !failure.empty())
    about(history, hooks_.message)(failure);
  hooks_.progress(1, 0);
}

void TuningRun::read_family(const Subject& subject, Scheduler& scheduler) {
  const Family& family = *subject.family;
  database_.carry_over(
      subject.provenance, family.name,
      [&](const std::string& hash, const std::string& config) { return family.is_unchanged(config, hash); });
  for (Winner& winner : database_.winners(subject.provenance, family.name)) {
    scheduler.add_hint(winner.problem, winner.config);
    earlier_winners_[winner.problem] = winner;
  }
}

void TuningRun::search(const std::vector<Problem>& problems, Scheduler& scheduler) {
  std::vector<Scheduler::Entry> entries;
  for (const Problem& problem : problems) {
    if (!searched_.insert(problem).second) continue;
    hooks_.progress(0, 1);
    SearchHistory& history = history_of(problem);
    if (!history.failure.empty()) {
      report_finished(history);
      continue;
    }
    Scheduler::Entry& entry = entries.emplace_back(Scheduler::Entry{&history});
    if (!initial_.contains(problem)) entry.depth = SearchTask::Depth::brief;
    if (request_.exhaustive) entry.depth = SearchTask::Depth::exhaustive;
    if (const auto earlier = earlier_winners_.find(problem); earlier != earlier_winners_.end())
      entry.incumbent = stored_config(history.subject(), earlier->second.config);
  }
  scheduler.feed(entries);
}

void TuningRun::search_tops(const LayerPlan& plan, Scheduler& scheduler) {
  std::vector<Problem> tops;
  for (const LayerPlan::Entry& entry : plan.entries()) {
    const Problem top = with_m(plan.layer(), entry.bucket.top);
    // A bucket that a comparison split off has had no search, and needs none.
    const std::optional<Verdict>& verdict = history_of(top).verdict();
    if (!entry.compared || !verdict || verdict->effort != Effort::rivals) tops.push_back(top);
  }
  // The largest M's reference serves the rest, and its search keeps the device busy while they compile. Under
  // a budget, the quickest come first.
  if (!deadline_.limited()) std::ranges::reverse(tops);
  search(tops, scheduler);
}

void TuningRun::search_all(Scheduler& scheduler) {
  const std::vector<Problem> initial = searched_problems(request_.workload, request_.buckets);
  initial_.insert(initial.begin(), initial.end());
  std::size_t stale = 0;
  for (const Problem& problem : initial) {
    if (families_read_.insert(problem.family).second) read_family(subject_for(problem), scheduler);
    const auto earlier = earlier_winners_.find(problem);
    if (earlier != earlier_winners_.end() && earlier->second.stale) ++stale;
  }
  if (stale > 0) {
    hooks_.message(
        fmt::format("{} of {} problems have stale results, from another kernel source, compiler or driver; "
                    "they are measured again",
                    stale, initial.size()));
  }
  search(request_.workload.problems, scheduler);

  const auto may_split = [&] {
    if (deadline_.passed()) throw Stopped();
    return !scheduler.in_a_hurry();
  };
  // The largest layers keep the device busy while the programs that all layers share are compiled.
  std::vector<Problem> layers = request_.workload.layers;
  if (!deadline_.limited())
    std::ranges::stable_sort(layers, std::greater(), [](const Problem& layer) { return layer.n * layer.k; });
  for (const Problem& layer : layers) {
    const Subject subject = subject_for(layer);
    LayerPlan& plan = layers_.emplace_back(*subject.family, layer, device_, request_.buckets,
                                           database_.buckets(subject.provenance, layer));
    if (may_split() && !deadline_.limited()) plan.split();
    search_tops(plan, scheduler);
  }
  // Under a budget, every layer gets its initial buckets before any gets more.
  for (int round = deadline_.limited() ? 0 : 1; round < 2; ++round) {
    scheduler.wait_until_idle();
    for (LayerPlan& plan : layers_) {
      if (!may_split()) break;
      plan.split([&](std::int64_t m) { return history_of(with_m(plan.layer(), m)).winner(); });
      search_tops(plan, scheduler);
    }
  }
  scheduler.close();
}

bool TuningRun::open_device(std::size_t index) {
  const ScopedTimer timer(spent_[index].start_up, measurers_[index]);
  try {
    measurers_[index].open();
    return true;
  } catch (const WorkerFailure& failure) {
    const std::string& id = measurers_[index].device();
    if (++unusable_devices_ == measurers_.size()) throw Error("cannot use {}: {}", id, failure.what());
    hooks_.message(fmt::format("{} is left out: {}", id, failure.what()));
    return false;
  }
}

void TuningRun::run() {
  Scheduler scheduler(
      device_, request_.timeout.value_or(0), deadline_,
      [this](SearchHistory& history, bool done) { done ? report_finished(history) : hooks_.progress(0, 0); });
  std::vector<std::function<void()>> jobs{[&] { search_all(scheduler); }};
  std::once_flag planned;
  std::vector<std::vector<Comparison>> layers;
  std::atomic<std::size_t> next = 0;
  // A worker ends with the thread that started it, so a device keeps one thread throughout.
  for (std::size_t i = 0; i < measurers_.size(); ++i) {
    jobs.emplace_back([&, i] {
      // Opening overlaps the first compiles.
      if (scheduler.wait_for_work() && !open_device(i)) return;
      scheduler.serve(measurers_[i], spent_[i], hooks_.message);
      if (deadline_.passed()) throw Stopped();

      const ScopedTimer timer(spent_[i].rivals, measurers_[i]);
      std::call_once(planned, [&] { layers = plan_comparisons(); });
      for (std::size_t turn = next++; turn < layers.size(); turn = next++) {
        for (const Comparison& comparison : std::views::reverse(layers[turn])) {
          compare(comparison, kMostSplits, measurers_[i]);
          hooks_.progress(1, 0);
        }
      }
    });
  }
  stopped_ = !run_together(jobs, deadline_);
  compiled_ = scheduler.compiled();
}

std::vector<std::vector<TuningRun::Comparison>> TuningRun::plan_comparisons() {
  std::vector<std::vector<Comparison>> layers;
  for (const LayerPlan& plan : layers_) {
    const std::vector<LayerPlan::Entry>& entries = plan.entries();
    const auto at = [&](std::int64_t m) { return &history_of(with_m(plan.layer(), m)); };
    std::vector<Comparison>& comparisons = layers.emplace_back();
    for (std::size_t i = 0; i < entries.size(); ++i) {
      const LayerBucket& bucket = entries[i].bucket;
      SearchHistory* const top = at(bucket.top);
      if (entries[i].compared && !top->changed()) continue;
      std::vector<const SearchHistory*> neighbours;
      for (const std::size_t other : {i - 1, i + 1}) {
        if (other < entries.size()) neighbours.push_back(at(entries[other].bucket.top));
      }
      std::vector<Config> candidates = bucket_candidates(bucket, *top, neighbours);
      if (!candidates.empty()) comparisons.push_back({&plan, bucket, std::move(candidates)});
    }
    hooks_.progress(0, comparisons.size());
  }
  return layers;
}

void TuningRun::compare(const Comparison& comparison, int splits, Measurer& measurer) {
  const auto compare_or_report = [&](SearchHistory& point, std::span<const Config> candidates,
                                     Checked level) {
    try {
      compare_at(point, candidates, level, measurer, about(point, hooks_.message));
    } catch (const WorkerFailure& failure) {
      point.failure = failure.what();
    }
    const std::string failure = failure_of(point);
    if (failure.empty()) return true;
    about(point, hooks_.message)(failure);
    ++failed_points_;
    return false;
  };
  const auto& [plan, bucket, candidates] = comparison;
  SearchHistory& top = history_of(with_m(plan->layer(), bucket.top));
  std::vector<SearchHistory*> inner;
  bool finished = true;
  for (const std::int64_t m : inner_points(bucket)) {
    SearchHistory& point = history_of(with_m(plan->layer(), m));
    // A user's kernel may take only some M.
    const auto takes = [&](const Config& config) { return !config.kernel->why_unsupported(point.call()); };
    if (std::ranges::none_of(candidates, takes)) continue;
    inner.push_back(&point);
    finished = compare_or_report(point, candidates, Checked::repeated_random_data) && finished;
  }
  if (!inner.empty()) {
    // The all-positive data tests the length of the sums, so a config need meet it only at the top.
    const std::vector<Config> kept = contenders(candidates, inner);
    finished = compare_or_report(top, kept, Checked::all_data) && finished;
    const auto bound = plan->adaptive() && splits > 0 ? crossover(bucket, *inner.back(), top) : std::nullopt;
    if (bound) {
      compare({plan, {{*bound + 1, bucket.range.high}, bucket.top}, kept}, splits - 1, measurer);
      compare({plan, {{bucket.range.low, *bound}, *bound}, kept}, splits - 1, measurer);
      return;
    }
  }
  if (finished) top.record(StoredBucket{bucket.range.low, bucket.range.high, plan->adaptive()});
}

void TuningRun::add_to(TuneReport& report) const {
  using State = Outcome::State;
  std::vector<Problem> problems = request_.workload.problems;
  for (const Problem& layer : request_.workload.layers) {
    std::set<std::int64_t> tops;
    for (const LayerBucket& bucket : initial_buckets(layer, request_.buckets)) tops.insert(bucket.top);
    if (const auto plan = std::ranges::find(layers_, layer, &LayerPlan::layer); plan != layers_.end()) {
      for (const LayerPlan::Entry& entry : plan->entries()) {
        if (searched_.contains(with_m(layer, entry.bucket.top))) tops.insert(entry.bucket.top);
      }
    }
    for (const std::int64_t m : tops) problems.push_back(with_m(layer, m));
  }
  std::set<Problem> reported;
  for (const Problem& problem : problems) {
    if (!reported.insert(problem).second) continue;
    const auto known = histories_.find(problem);
    if (known == histories_.end()) {
      report.outcomes.push_back({.device = device_, .problem = problem});
      continue;
    }
    const SearchHistory& history = known->second;
    const auto earlier = earlier_winners_.find(problem);
    const std::optional<Config> winner = history.winner();
    Outcome outcome{.device = device_,
                    .problem = problem,
                    .verdict = winner ? history.verdict() : std::nullopt,
                    .configs = history.measurements().size(),
                    .was_stale = earlier != earlier_winners_.end() && earlier->second.stale,
                    .failure = failure_of(history)};
    for (const Config& best : winner ? std::vector{*winner} : history.leaders(1))
      outcome.best = *history.find(best);
    for (const Measurement& one : history.measurements())
      outcome.failed_configs += one.status == Status::ok ? 0 : 1;
    if (winner) outcome.state = history.changed() ? State::tuned : State::reused;
    if (!outcome.failure.empty()) outcome.state = State::failed;
    report.outcomes.push_back(std::move(outcome));
  }
  for (std::size_t i = 0; i < spent_.size(); ++i) {
    for (const auto account : {&TimeSpent::start_up, &TimeSpent::compile_wait, &TimeSpent::screening,
                               &TimeSpent::finals, &TimeSpent::rivals}) {
      report.spent.*account += spent_[i].*account;
    }
    report.spent.reference += measurers_[i].reference_seconds();
  }
  report.compiled += compiled_;
  report.failed_points += failed_points_;
  report.stopped = report.stopped || stopped_;
}

}  // namespace tilesweep
