#pragma once

#include <map>
#include <set>

#include "sweep/scheduler.h"
#include "sweep/tuner.h"

namespace tilesweep {

// Runs the jobs, each in a thread of its own. The first to fail cancels the deadline, and its exception is
// rethrown once all have ended. Returns false if the deadline stopped any.
bool run_together(const std::vector<std::function<void()>>& jobs, Deadline& deadline);

// All the work of a request on devices whose results are interchangeable.
class Campaign {
 public:
  struct Hooks {
    Notify message;
    std::function<void(std::size_t steps_done)> progress;
  };

  // `measurers` has one for each device.
  Campaign(const TuneRequest& request, Database& database, DeviceInfo device, std::vector<Measurer> measurers,
           Deadline& deadline, Hooks hooks);

  // One for each search and each bucket.
  std::size_t steps() const;
  void run();
  void add_to(TuneReport& report) const;

 private:
  // The rivals of one bucket, and the points at which they have yet to be compared.
  struct Contest {
    std::vector<Config> rivals;
    std::vector<Ledger*> points;
  };

  Ledger& ledger_for(const Problem& problem);
  // The problems that can be searched. Adds every known winner to `hints`.
  std::vector<Scheduler::Entry> read_database(std::map<Problem, std::vector<std::string>>& hints);
  // Returns false if it cannot be used but another may.
  bool open_device(std::size_t index);
  void report_finished(Ledger& ledger);
  Contest contest_for(std::span<const Ledger* const> tops, std::size_t index, const Bucket& bucket);
  std::vector<Contest> plan_contests();
  void settle(const Contest& contest, Measurer& measurer);

  const TuneRequest& request_;
  Database& database_;
  DeviceInfo device_;
  std::vector<Measurer> measurers_;
  Deadline& deadline_;
  Hooks hooks_;
  std::vector<Problem> problems_;
  std::map<Problem, Ledger> ledgers_;
  std::set<Problem> stale_;
  std::vector<TimeSpent> spent_;  // By device.
  int compiled_ = 0;
  std::atomic<std::size_t> failed_points_ = 0;
  std::atomic<std::size_t> unusable_devices_ = 0;
  bool stopped_ = false;
};

}  // namespace tilesweep
