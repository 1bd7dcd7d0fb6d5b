#include "sweep/campaign.h"

#include <algorithm>
#include <future>

#include "sweep/layers.h"

namespace tilesweep {
namespace {

// The rest is for the driver, the eviction buffer and the vendor's library.
constexpr double kUsableMemory = 0.9;

// Empty if the device has room for the problem.
std::string lack_of_memory(const Ledger& ledger) {
  const double needed = testbed_bytes(ledger.subject().family->operation, ledger.call());
  const auto memory = static_cast<double>(ledger.subject().provenance.device.memory_bytes);
  if (needed <= kUsableMemory * memory) return {};
  return fmt::format("tuning it needs {:.4g} GB of memory, and the device has {:.4g} GB", needed / 1e9,
                     memory / 1e9);
}

// Empty unless the problem has failed.
std::string failure_of(const Ledger& ledger) {
  if (!ledger.failure.empty() || !ledger.verdict() || ledger.verdict()->winner) return ledger.failure;
  const std::vector<Measurement>& all = ledger.measurements();
  if (all.empty() || !ledger.leaders(1).empty()) return {};
  return fmt::format("none of {} configs is right; {}, for one, has the status {}: {}", all.size(),
                     all[0].config, status_name(all[0].status), all[0].log);
}

Problem with_m(Problem problem, std::int64_t m) {
  problem.m = m;
  return problem;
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

Campaign::Campaign(const TuneRequest& request, Database& database, DeviceInfo device,
                   std::vector<Measurer> measurers, Deadline& deadline, Hooks hooks)
    : request_(request),
      database_(database),
      device_(std::move(device)),
      measurers_(std::move(measurers)),
      deadline_(deadline),
      hooks_(std::move(hooks)),
      problems_(searched_problems(request.workload, request.bounds)),
      spent_(measurers_.size()) {}

std::size_t Campaign::steps() const {
  std::size_t count = problems_.size();
  for (const Problem& layer : request_.workload.layers) count += layer_buckets(layer, request_.bounds).size();
  return count;
}

Ledger& Campaign::ledger_for(const Problem& problem) {
  if (const auto known = ledgers_.find(problem); known != ledgers_.end()) return known->second;
  const Family& family = request_.own_family != nullptr ? *request_.own_family : family_named(problem.family);
  Subject subject{&family, problem, {device_, family.hash(device_.arch)}};
  Ledger& ledger = ledgers_.try_emplace(problem, database_, std::move(subject)).first->second;
  ledger.failure = lack_of_memory(ledger);
  return ledger;
}

void Campaign::report_finished(Ledger& ledger) {
  if (const std::string failure = failure_of(ledger); !failure.empty())
    about(ledger, hooks_.message)(failure);
  hooks_.progress(1);
}

std::vector<Scheduler::Entry> Campaign::read_database(std::map<Problem, std::vector<std::string>>& hints) {
  std::set<std::string> families;
  std::set<Problem> stale;
  std::vector<Scheduler::Entry> entries;
  for (const Problem& problem : problems_) {
    Ledger& ledger = ledger_for(problem);
    if (families.insert(problem.family).second) {
      for (Winner& winner : database_.winners(ledger.subject().provenance, problem.family)) {
        if (winner.stale) stale.insert(winner.problem);
        hints[winner.problem] = {std::move(winner.config)};
      }
    }
    if (!ledger.failure.empty()) {
      report_finished(ledger);
      continue;
    }
    Scheduler::Entry& entry = entries.emplace_back(Scheduler::Entry{&ledger});
    if (stale.contains(problem)) stale_.insert(problem);
    if (hints.contains(problem)) entry.incumbent = stored_config(ledger.subject(), hints[problem].front());
  }
  if (!stale_.empty()) {
    hooks_.message(
        fmt::format("{} of {} problems have stale results, from another kernel source, compiler or driver; "
                    "they are measured again",
                    stale_.size(), problems_.size()));
  }
  return entries;
}

bool Campaign::open_device(std::size_t index) {
  const Billing billing(spent_[index].start_up, measurers_[index]);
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

void Campaign::run() {
  std::map<Problem, std::vector<std::string>> hints;
  std::vector<Scheduler::Entry> entries = read_database(hints);
  Scheduler scheduler(
      device_, std::move(entries), std::move(hints), request_.exhaustive, request_.timeout.value_or(0),
      deadline_, [this](Ledger& ledger, bool done) { done ? report_finished(ledger) : hooks_.progress(0); });
  std::vector<std::function<void()>> jobs{[&] { scheduler.feed(); }};
  std::once_flag planned;
  std::vector<Contest> contests;
  std::atomic<std::size_t> next = 0;
  // A worker ends with the thread that started it, so a device keeps one thread throughout.
  for (std::size_t i = 0; i < measurers_.size(); ++i) {
    jobs.emplace_back([&, i] {
      // Opening overlaps the first compiles.
      if (scheduler.wait_for_work() && !open_device(i)) return;
      scheduler.serve(measurers_[i], spent_[i], hooks_.message);
      if (deadline_.passed()) throw Stopped();

      const Billing billing(spent_[i].rivals, measurers_[i]);
      std::call_once(planned, [&] { contests = plan_contests(); });
      for (std::size_t turn = next++; turn < contests.size(); turn = next++)
        settle(contests[turn], measurers_[i]);
    });
  }
  stopped_ = !run_together(jobs, deadline_);
  compiled_ = scheduler.compiled();
}

Campaign::Contest Campaign::contest_for(std::span<const Ledger* const> tops, std::size_t index,
                                        const Bucket& bucket) {
  Contest contest{choose_rivals(tops, index, bucket)};
  if (contest.rivals.empty()) return {};
  const Problem& top = tops[index]->subject().problem;
  bool settled = !tops[index]->changed();
  for (const std::int64_t m : inner_points(bucket)) {
    Ledger& point = ledger_for(with_m(top, m));
    // A user's kernel may take only some M.
    const auto takes = [&](const Config& config) { return !config.kernel->refusal(point.call()); };
    if (std::ranges::none_of(contest.rivals, takes)) continue;
    settled = settled && point.verdict() && point.find(contest.rivals.front()) != nullptr;
    contest.points.push_back(&point);
  }
  if (settled || contest.points.empty()) return {};
  // The top comes first, so that the last point's verdict marks the bucket as done.
  contest.points.insert(contest.points.begin(), &ledger_for(top));
  return contest;
}

void Campaign::settle(const Contest& contest, Measurer& measurer) {
  for (Ledger* point : contest.points) {
    try {
      compare_rivals(*point, contest.rivals, point == contest.points.back(), measurer,
                     about(*point, hooks_.message));
    } catch (const WorkerFailure& failure) {
      point->failure = failure.what();
    }
    if (const std::string failure = failure_of(*point); !failure.empty()) {
      about(*point, hooks_.message)(failure);
      ++failed_points_;
    }
  }
  hooks_.progress(1);
}

std::vector<Campaign::Contest> Campaign::plan_contests() {
  std::vector<Contest> contests;
  for (const Problem& layer : request_.workload.layers) {
    const std::vector<Bucket> buckets = layer_buckets(layer, request_.bounds);
    std::vector<const Ledger*> tops;
    tops.reserve(buckets.size());
    for (const Bucket& bucket : buckets) tops.push_back(&ledger_for(with_m(layer, bucket.top())));
    for (std::size_t i = 0; i < buckets.size(); ++i) contests.push_back(contest_for(tops, i, buckets[i]));
  }
  return contests;
}

void Campaign::add_to(TuneReport& report) const {
  using State = Outcome::State;
  for (const Problem& problem : problems_) {
    const Ledger& ledger = ledgers_.at(problem);
    const std::optional<Config> winner = ledger.winner();
    Outcome outcome{.device = device_,
                    .problem = problem,
                    .verdict = winner ? ledger.verdict() : std::nullopt,
                    .configs = ledger.measurements().size(),
                    .was_stale = stale_.contains(problem),
                    .failure = failure_of(ledger)};
    for (const Config& best : winner ? std::vector{*winner} : ledger.leaders(1))
      outcome.best = *ledger.find(best);
    for (const Measurement& one : ledger.measurements())
      outcome.failed_configs += one.status == Status::ok ? 0 : 1;
    if (winner) outcome.state = ledger.changed() ? State::tuned : State::reused;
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
