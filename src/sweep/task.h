#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sweep/final_round.h"
#include "sweep/neighbours.h"
#include "sweep/search/search.h"
#include "sweep/tables_in_use.h"
#include "sweep/workers/compile_pool.h"

namespace tilesweep {

// Where the time of a device went, in seconds.
struct TimeSpent {
  double start_up = 0;
  double compile_wait = 0;
  double reference = 0;
  double screening = 0;
  double finals = 0;
  double comparisons = 0;  // Across buckets.
};

// Adds the time of its scope to an account, less what references took, which has an account of its own.
class ScopedTimer {
 public:
  ScopedTimer(double& account, const Measurer& measurer)
      : account_(account), measurer_(measurer), reference_seconds_(measurer.reference_seconds()) {}
  ScopedTimer(const ScopedTimer&) = delete;
  ScopedTimer& operator=(const ScopedTimer&) = delete;
  ~ScopedTimer() { account_ += clock_.seconds() - (measurer_.reference_seconds() - reference_seconds_); }

 private:
  double& account_;
  const Measurer& measurer_;
  double reference_seconds_;
  WallClock clock_;
};

// The search for one problem's best config. It gets a device for a few time slices, and between them waits
// for the compiler while the device serves other problems.
class SearchTask {
 public:
  enum class Depth : std::uint8_t {
    brief,  // For an M between two searches of the same layer, whose winners are good hints.
    usual,
    exhaustive,
  };

  // The limits of a time slice.
  struct SliceLimits {
    std::size_t programs = 0;     // How many compiles it may ask for.
    double least_gain = 0;        // That each must promise.
    double rank = 0;              // Their place in the queue.
    double seconds = kForever;    // After this it yields the device, having measured something.
    double remaining = kForever;  // Of the budget.
    bool out_of_time = false;     // The budget is nearly spent, so this is its last.
    std::vector<Neighbour> neighbours;
  };

  // `incumbent` is an earlier winner. Failing that, it is the config that the library would launch.
  SearchTask(SearchHistory& history, CompilePool& pool, Depth depth, std::optional<Config> incumbent);

  SearchHistory& history() const { return history_; }
  // Lists the candidates, and asks for the first compiles. Returns false if an earlier run left nothing to
  // do. Throws UsageError if no kernel takes the problem.
  bool open(const SliceLimits& limits, const TablesInUse& tables);
  // Whether the compiles that it waits for have finished.
  bool ready() const;
  bool has_result() const { return search_ && search_->found(); }
  double progress() const { return search_->progress(); }
  // About how long its last slice would take if the budget ran out, once it has a result.
  double finishing_seconds() const;
  // Returns whether the problem now has its verdict.
  bool run_slice(Measurer& measurer, const SliceLimits& limits, TimeSpent& spent, const Notify& notify);

 private:
  std::size_t place_of(const Config& config);
  void start_search(bool retry_failures);
  void learn_from(std::span<const Neighbour> neighbours);
  // Returns whether the screening is over.
  bool screen(Measurer& measurer, const SliceLimits& limits);
  Search::Ready is_compiled() const;
  void request_programs(const SliceLimits& limits);
  void try_candidate(Measurer& measurer, std::size_t i);
  bool is_power_bound() const;
  bool has_short_final() const;
  void screen_vendor(Measurer& measurer, bool out_of_time);
  bool decide(Measurer& measurer, bool out_of_time, const Notify& notify);

  SearchHistory& history_;
  CompilePool& pool_;
  bool exhaustive_;
  bool brief_;
  std::optional<Config> incumbent_;
  std::vector<Config> defaults_;  // The kernel's own choices, which are incumbents too.
  std::vector<Config> configs_;
  std::vector<Candidate> candidates_;
  std::vector<const Build*> builds_;  // By Candidate::program.
  std::optional<Search> search_;
  std::vector<const Build*> awaited_;
  double reference_seconds_ = 0;  // For one data set.
};

}  // namespace tilesweep
