#include "sweep/tuning_run.h"

#include <algorithm>
#include <future>
#include <numeric>

#include "sweep/outcomes.h"

namespace tilesweep {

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
                     std::vector<Measurer> measurers, Deadline& deadline, const Notify& message,
                     Progress& progress)
    : request_(request),
      histories_(request, database, std::move(device)),
      measurers_(std::move(measurers)),
      deadline_(deadline),
      message_(message),
      progress_(progress),
      spent_(measurers_.size()) {}

void TuningRun::report_finished(SearchHistory& history) {
  if (const std::string failure = failure_of(history); !failure.empty()) {
    // A fault in setting problems up, such as a Python kernel's broken `inputs`, is told once.
    const std::lock_guard lock(failures_mutex_);
    if (history.failure.empty() || reported_failures_.insert(failure).second)
      about(history, message_)(failure);
  }
  if (!history.changed()) ++progress_.reused;
  ++progress_.searches.done;
}

void TuningRun::read_family(const Problem& sample, Scheduler& scheduler) {
  const Family& family = request_.family_of(sample);
  const Provenance provenance = histories_.provenance_of(sample);
  Database& database = histories_.database();
  database.carry_over(provenance, family.name, [&](const std::string& hash, const std::string& config) {
    return family.is_unchanged(config, hash);
  });
  if (const ShapeConstraints* constraints = request_.kernels->constraints())
    database.record_constraints(family.name, provenance.kernel_hash, constraints->text());
  for (Winner& winner : database.winners(provenance, family.name)) {
    scheduler.add_findings(winner.problem, {{winner.config}, {}});
    earlier_winners_[winner.problem] = winner;
  }
  if (!family.is_users()) return;
  // With no cost model, even what was measured before an edit of the kernel is the best guide there is.
  for (const bool stale : {true, false}) {
    const Selection selection{.model = device_model(provenance.device),
                              .family = family.name,
                              .detail = Detail::all,
                              .stale = stale};
    database.for_each(selection, [&](const Provenance& /*provenance*/, const ProblemResults& results) {
      if (results.verdict && results.verdict->winner)
        scheduler.add_findings(results.problem,
                               {{*results.verdict->winner}, sample_of(results.measurements)});
    });
  }
}

void TuningRun::count_problems() {
  const std::vector<Problem> initial = searched_problems(request_.workload, request_.buckets);
  expected_buckets_ = std::ssize(initial) - std::ssize(request_.workload.problems);
  progress_.searches.total += std::ssize(initial);
  progress_.buckets.total += expected_buckets_;
  const auto stale = std::ranges::count_if(initial, [this](const Problem& problem) {
    const auto earlier = earlier_winners_.find(problem);
    return earlier != earlier_winners_.end() && earlier->second.stale;
  });
  if (stale == 0) return;
  message_(
      fmt::format("{} of {} problems have stale results, from another kernel source, compiler or driver; "
                  "they are measured again",
                  stale, initial.size()));
}

Scheduler::Entry TuningRun::entry_for(const Problem& problem, SearchTask::Depth depth) {
  Scheduler::Entry entry{&histories_.of(problem),
                         request_.exhaustive ? SearchTask::Depth::exhaustive : depth};
  entry.history->searched = true;
  if (const auto earlier = earlier_winners_.find(problem); earlier != earlier_winners_.end())
    entry.incumbent = stored_config(entry.history->subject(), earlier->second.config);
  return entry;
}

void TuningRun::search_given(Scheduler& scheduler) {
  const std::vector<Problem>& problems = request_.workload.problems;
  std::vector<std::size_t> order(problems.size());
  std::iota(order.begin(), order.end(), 0);
  // Even a finished search takes time to look up, so unfinished ones go first or a rerun might never reach
  // them.
  if (deadline_.limited() && !earlier_winners_.empty()) {
    std::ranges::stable_partition(order, [&](std::size_t i) {
      const auto earlier = earlier_winners_.find(problems[i]);
      return earlier == earlier_winners_.end() || earlier->second.stale ||
             earlier->second.effort < Effort::searched;
    });
  }
  scheduler.feed(order.size(),
                 [&](std::size_t i) { return entry_for(problems[order[i]], SearchTask::Depth::usual); });
}

void TuningRun::search_tops(const LayerPlan& plan, Scheduler& scheduler) {
  const std::vector<LayerBucket> initial = initial_buckets(plan.layer(), request_.buckets);
  std::vector<std::pair<Problem, SearchTask::Depth>> tops;
  for (const LayerPlan::Entry& entry : plan.entries()) {
    const Problem top = with_m(plan.layer(), entry.bucket.top);
    const SearchHistory& history = histories_.of(top);
    // A bucket that a comparison split off has had no search, and needs none.
    if (history.searched ||
        (entry.compared && history.verdict() && history.verdict()->effort == Effort::compared))
      continue;
    const bool added = std::ranges::count(initial, top.m, &LayerBucket::top) == 0;
    tops.emplace_back(top, added ? SearchTask::Depth::brief : SearchTask::Depth::usual);
    if (!added) continue;
    ++progress_.searches.total;
    ++progress_.buckets.total;
    ++expected_buckets_;
  }
  // The largest M's reference serves the rest, and its search keeps the device busy while they compile. Under
  // a budget, the quickest come first.
  if (!deadline_.limited()) std::ranges::reverse(tops);
  scheduler.feed(tops.size(), [&](std::size_t i) { return entry_for(tops[i].first, tops[i].second); });
}

void TuningRun::search_all(Scheduler& scheduler) {
  for (const Problem& sample : request_.family_samples()) read_family(sample, scheduler);
  count_problems();
  search_given(scheduler);

  const auto may_split = [&] {
    if (deadline_.passed()) throw Stopped();
    return !scheduler.is_out_of_time();
  };
  // The largest layers keep the device busy while the programs that all layers share are compiled.
  std::vector<Problem> layers = request_.workload.layers;
  if (!deadline_.limited())
    std::ranges::stable_sort(layers, std::greater(), [](const Problem& layer) {
      const TableShape shape = table_shape(layer.key);
      return shape.n * shape.k;
    });
  for (const Problem& layer : layers) {
    LayerPlan& plan =
        layers_.emplace_back(request_.family_of(layer), layer, histories_.device(), request_.buckets,
                             histories_.database().buckets(histories_.provenance_of(layer), layer));
    if (may_split() && !deadline_.limited()) plan.split();
    search_tops(plan, scheduler);
  }
  // Under a budget, every layer gets its initial buckets before any gets more.
  for (int round = deadline_.limited() ? 0 : 1; round < 2; ++round) {
    scheduler.wait_until_idle();
    for (LayerPlan& plan : layers_) {
      if (!may_split()) break;
      plan.split([&](std::int64_t m) { return histories_.of(with_m(plan.layer(), m)).winner(); });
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
    message_(fmt::format("{} is left out: {}", id, failure.what()));
    return false;
  }
}

void TuningRun::run() {
  Scheduler scheduler(*request_.kernels, histories_.device(), request_.timeout.value_or(0), deadline_,
                      progress_, [this](SearchHistory& history) { report_finished(history); });
  std::vector<std::function<void()>> jobs{[&] { search_all(scheduler); }};
  std::once_flag planned;
  std::deque<LayerComparison> layers;
  std::atomic<std::size_t> next = 0;
  // A worker ends with the thread that started it, so a device keeps one thread throughout.
  for (std::size_t i = 0; i < measurers_.size(); ++i) {
    jobs.emplace_back([&, i] {
      // Opening overlaps the first compiles.
      if (scheduler.wait_for_work() && !open_device(i)) return;
      scheduler.serve(measurers_[i], spent_[i], message_);
      if (deadline_.passed()) throw Stopped();

      const ScopedTimer timer(spent_[i].comparisons, measurers_[i]);
      std::call_once(planned, [&] { layers = plan_comparisons(scheduler.pool()); });
      for (std::size_t turn = next++; turn < layers.size(); turn = next++)
        failed_points_ += layers[turn].run(measurers_[i], progress_);
    });
  }
  stopped_ = !run_together(jobs, deadline_);
}

std::deque<LayerComparison> TuningRun::plan_comparisons(CompilePool& pool) {
  std::deque<LayerComparison> layers;
  std::vector<std::pair<Config, Problem>> launches;
  std::size_t buckets = 0;
  for (const LayerPlan& plan : layers_) {
    if (deadline_.passed()) throw Stopped();
    buckets += layers.emplace_back(plan, histories_, message_).buckets();
    // A Triton kernel may need another program at an M inside a bucket than at its top.
    if (request_.family_of(plan.layer()).is_users())
      std::ranges::move(layers.back().launches(), std::back_inserter(launches));
  }
  pool.compile_all(launches, deadline_);
  progress_.buckets.total += static_cast<std::int64_t>(buckets) - expected_buckets_;
  progress_.comparing = buckets > 0;
  return layers;
}

void TuningRun::add_to(TuneReport& report) const {
  add_outcomes(request_, histories_, layers_, earlier_winners_, report);
  for (std::size_t i = 0; i < spent_.size(); ++i) {
    for (const auto account : {&TimeSpent::start_up, &TimeSpent::compile_wait, &TimeSpent::screening,
                               &TimeSpent::finals, &TimeSpent::comparisons}) {
      report.spent.*account += spent_[i].*account;
    }
    report.spent.reference += measurers_[i].reference_seconds();
  }
  report.failed_points += failed_points_;
  report.stopped = report.stopped || stopped_;
}

}  // namespace tilesweep
