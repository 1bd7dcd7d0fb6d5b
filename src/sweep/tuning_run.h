#pragma once

#include <list>
#include <map>
#include <set>

#include "sweep/layer_plan.h"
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
  struct Hooks {
    Notify message;
    // A step is a search or a bucket.
    std::function<void(std::size_t steps_done, std::size_t steps_added)> progress;
  };

  // `measurers` has one for each device.
  TuningRun(const TuneRequest& request, Database& database, DeviceInfo device,
            std::vector<Measurer> measurers, Deadline& deadline, Hooks hooks);

  void run();
  void add_to(TuneReport& report) const;

 private:
  // The candidates for one bucket.
  struct Comparison {
    const LayerPlan* plan = nullptr;
    LayerBucket bucket;
    std::vector<Config> candidates;
  };

  Subject subject_for(const Problem& problem) const;
  SearchHistory& history_of(const Problem& problem);
  void read_family(const Subject& subject, Scheduler& scheduler);
  // Hands the scheduler those problems that it has not had.
  void search(const std::vector<Problem>& problems, Scheduler& scheduler);
  void search_tops(const LayerPlan& plan, Scheduler& scheduler);
  void search_all(Scheduler& scheduler);
  // Returns false if it cannot be used but another may.
  bool open_device(std::size_t index);
  void report_finished(SearchHistory& history);
  // For each layer, in order of M.
  std::vector<std::vector<Comparison>> plan_comparisons();
  // It may split the bucket, and its halves, up to `splits` deep.
  void compare(const Comparison& comparison, int splits, Measurer& measurer);

  const TuneRequest& request_;
  Database& database_;
  DeviceInfo device_;
  std::vector<Measurer> measurers_;
  Deadline& deadline_;
  Hooks hooks_;
  std::list<LayerPlan> layers_;
  std::mutex histories_mutex_;
  std::map<Problem, SearchHistory> histories_;
  std::set<Problem> initial_;  // Those that are searched however the buckets are split.
  std::set<Problem> searched_;
  std::set<std::string> families_read_;
  std::map<Problem, Winner> earlier_winners_;
  std::vector<TimeSpent> spent_;  // By device.
  int compiled_ = 0;
  std::atomic<std::size_t> failed_points_ = 0;
  std::atomic<std::size_t> unusable_devices_ = 0;
  bool stopped_ = false;
};

}  // namespace tilesweep
