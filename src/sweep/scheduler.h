#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>

#include "sweep/task.h"

namespace tilesweep {

// One queue of searches for several like devices. It keeps enough searches open for the compilers to work
// ahead of the devices, and hands each device a search whose programs are ready.
class Scheduler {
 public:
  // Called after each visit to a problem, and for each that needs none.
  using OnProgress = std::function<void(Ledger& ledger, bool done)>;

  struct Entry {
    Ledger* ledger = nullptr;
    std::optional<Config> incumbent;
  };

  // `hints` has the known winners of any problems.
  Scheduler(const DeviceInfo& device, std::vector<Entry> entries,
            std::map<Problem, std::vector<std::string>> hints, bool exhaustive, double timeout,
            const Deadline& deadline, OnProgress on_progress);

  // Opens the searches as room comes free. It returns when all have been opened.
  void feed();
  // Waits until a device is needed, and returns false if none will be.
  bool wait_for_work();
  // Visits searches until all have finished. Each device calls it from its own thread.
  void serve(Measurer& measurer, TimeSpent& spent, const Notify& notify);
  int compiled() const { return pool_.compiled(); }

 private:
  struct Slot {
    std::unique_ptr<SearchTask> task;
    double rank = 0;  // Lower ranks are compiled and visited first.
    double closing_seconds = 0;
    bool busy = false;
  };

  void open(std::size_t index);
  std::size_t programs_per_wave() const;
  std::vector<std::string> hints_for(const Problem& problem) const;
  bool finished() const { return unopened_ == 0 && slots_.empty(); }
  // Null once all have finished.
  Slot* take(SearchTask::Terms& terms);
  void give_back(Slot& slot, bool done);

  std::vector<Entry> entries_;
  TablesInUse tables_;
  bool exhaustive_;
  const Deadline& deadline_;
  OnProgress on_progress_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Problem, std::vector<std::string>> hints_;
  std::list<Slot> slots_;
  std::size_t unopened_;
  int devices_ = 0;
  bool hurry_ = false;
  std::vector<const Build*> harness_builds_;
  CompilePool pool_;  // Last, since its threads use the rest.
};

}  // namespace tilesweep
