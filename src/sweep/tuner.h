#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "export/export_preview.h"
#include "families/workload.h"
#include "sweep/layers.h"
#include "sweep/progress.h"
#include "sweep/task.h"

namespace tilesweep {

struct TuneRequest {
  Workload workload;
  BucketRequest buckets;
  std::shared_ptr<const KernelProvider> kernels = bundled_provider();
  std::string device = "auto";
  std::filesystem::path database;
  bool exhaustive = false;
  std::optional<double> timeout;

  const Family& family_of(const Problem& problem) const { return kernels->family(problem.family); }
  // One problem of each family.
  std::vector<Problem> family_samples() const;
};

// The problems that are searched on any device: those given, and the top of each layer's initial buckets.
std::vector<Problem> searched_problems(const Workload& workload, const BucketRequest& buckets);

// What became of one searched problem on one kind of device.
struct Outcome {
  enum class State : std::uint8_t {
    tuned,
    reused,      // An earlier run finished it.
    unfinished,  // The run stopped first, or cut its search short.
    failed,
  };

  DeviceInfo device;
  Problem problem;
  State state = State::unfinished;
  // The winner's, or else the quickest so far. But it is that of the config which an export gives this M, if
  // the problem stands for a bucket or its winner is ruled out.
  std::optional<Measurement> best;
  std::optional<Verdict> verdict;
  std::optional<Departure> departure;
  // These count the measurements of any run: at this M and, if it stands for a bucket, inside that.
  std::size_t configs = 0;
  std::size_t failed_configs = 0;
  std::size_t transient_failures = 0;  // Those of them that the next run tries again.
  bool was_stale = false;              // It had results only from another kernel source, compiler or driver.
  std::string failure;
};

struct TuneReport {
  std::vector<Outcome> outcomes;
  // The problems that the run stopped before, for each kind of device. There may be millions.
  std::vector<std::pair<DeviceInfo, std::vector<Problem>>> unreached;
  std::int64_t compiled = 0;
  std::size_t failed_points = 0;  // Inside buckets.
  bool stopped = false;           // By the deadline.
  TimeSpent spent;                // Summed over the devices.
};

// Tunes on each kind of device that the request names. This process never opens one. Calls of `message` come
// one at a time, from any thread.
TuneReport tune(const TuneRequest& request, Deadline& deadline, const Notify& message, Progress& progress);

}  // namespace tilesweep
