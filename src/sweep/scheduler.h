#pragma once

#include <condition_variable>
#include <list>
#include <map>
#include <mutex>
#include <set>

#include "sweep/task.h"

namespace tilesweep {

// One queue of searches for several like devices. It keeps enough searches open for the compilers to work
// ahead of the devices, and hands each device a search whose programs are ready.
class Scheduler {
 public:
  // Called for each problem once it needs no more time on a device.
  using OnFinished = std::function<void(SearchHistory& history)>;

  struct Entry {
    SearchHistory* history = nullptr;
    SearchTask::Depth depth = SearchTask::Depth::usual;
    std::optional<Config> incumbent;
  };

  Scheduler(const KernelProvider& kernels, const DeviceInfo& device, double timeout, const Deadline& deadline,
            Progress& progress, OnFinished on_finished);

  // One thread calls these four.
  // Makes what an earlier run found known to the searches of similar problems.
  void add_findings(const Problem& problem, Findings findings);
  // Opens `count` searches as room comes free, and returns when all have been opened. It calls `entry` for
  // each only then, from any thread.
  void feed(std::size_t count, const std::function<Entry(std::size_t index)>& entry);
  // Waits until all the searches so far have finished.
  void wait_until_idle() { wait_until_open_at_most(0); }
  // No more will be fed.
  void close();

  CompilePool& pool() { return pool_; }
  // Whether the budget is nearly spent.
  bool is_out_of_time() const { return out_of_time_; }
  // Waits until a device is needed, and returns false if none will be.
  bool wait_for_work();
  // Runs slices of searches until all have finished. Each device calls it from its own thread.
  void serve(Measurer& measurer, TimeSpent& spent, const Notify& notify);

 private:
  struct Slot {
    std::unique_ptr<SearchTask> task;
    double rank = 0;  // Lower ranks are compiled and run first.
    double finishing_seconds = 0;
    double progress = 0;
    bool busy = false;
  };

  void open(const Entry& entry, std::size_t rank);
  void wait_until_open_at_most(std::size_t searches);
  // What may be compiled next, for a search of this rank.
  SearchTask::SliceLimits compile_limits(const CompileBudget& budget, double rank) const;
  bool finished() const { return closed_ && slots_.empty(); }
  // Null once all have finished.
  Slot* take(SearchTask::SliceLimits& limits);
  void release(Slot& slot, bool done);

  TablesInUse tables_;
  const Deadline& deadline_;
  Progress& progress_;
  OnFinished on_finished_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Neighbours neighbours_;
  std::list<Slot> slots_;
  std::size_t fed_ = 0;
  std::size_t unopened_ = 0;
  bool closed_ = false;
  int devices_ = 0;
  std::atomic<bool> out_of_time_ = false;
  std::set<const Family*> families_;  // Whose setup has been requested.
  std::vector<const Build*> setup_builds_;
  CompilePool pool_;  // Last, since its threads use the rest.
};

}  // namespace tilesweep
