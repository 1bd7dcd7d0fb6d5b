#pragma once

#include <deque>
#include <list>
#include <map>
#include <mutex>
#include <set>

#include "sweep/layer_comparison.h"
#include "sweep/scheduler.h"
#include "sweep/tuner.h"

namespace tilesweep {

// Runs the jobs, each in a thread of its own. The first to fail cancels the deadline, and its exception is
// rethrown once all have ended. Returns false if the deadline stopped any.
bool run_together(const std::vector<std::function<void()>>& jobs, Deadline& deadline);

// All the work of a request on devices whose results are interchangeable: the searches, and then the
// comparisons across each layer's buckets.
class TuningRun {
 public:
  // `measurers` has one for each device.
  TuningRun(const TuneRequest& request, Database& database, DeviceInfo device,
            std::vector<Measurer> measurers, Deadline& deadline, const Notify& message, Progress& progress);

  void run();
  void add_to(TuneReport& report) const;

 private:
  void read_family(const Problem& sample, Scheduler& scheduler);
  // Counts the problems that are searched however the buckets are split, and says how many are stale.
  void count_problems();
  Scheduler::Entry entry_for(const Problem& problem, SearchTask::Depth depth);
  void search_given(Scheduler& scheduler);
  // Hands the scheduler those tops that it has not had.
  void search_tops(const LayerPlan& plan, Scheduler& scheduler);
  void search_all(Scheduler& scheduler);
  // Returns false if it cannot be used but another may.
  bool open_device(std::size_t index);
  void report_finished(SearchHistory& history);
  std::deque<LayerComparison> plan_comparisons(CompilePool& pool);

  const TuneRequest& request_;
  Histories histories_;
  std::vector<Measurer> measurers_;
  Deadline& deadline_;
  const Notify& message_;
  Progress& progress_;
  std::list<LayerPlan> layers_;
  std::map<Problem, Winner> earlier_winners_;
  std::vector<TimeSpent> spent_;  // By device.
  std::mutex failures_mutex_;
  std::set<std::string> reported_failures_;
  std::int64_t expected_buckets_ = 0;
  std::atomic<std::size_t> failed_points_ = 0;
  std::atomic<std::size_t> unusable_devices_ = 0;
  bool stopped_ = false;
};

}  // namespace tilesweep
