#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "families/workload.h"
#include "sweep/layers.h"
#include "sweep/task.h"

namespace tilesweep {

struct TuneRequest {
  Workload workload;
  BucketRequest buckets;
  const Family* own_family = nullptr;
  std::string manifest;  // Its path.
  std::string device = "auto";
  std::filesystem::path database;
  bool exhaustive = false;
  std::optional<double> timeout;
};

// The problems that are searched on any device: those given, and the top of each layer's initial buckets.
std::vector<Problem> searched_problems(const Workload& workload, const BucketRequest& buckets);

// What became of one searched problem on one kind of device.
struct Outcome {
  enum class State : std::uint8_t {
    tuned,
    reused,      // An earlier run finished it.
    unfinished,  // The run stopped first.
    failed,
  };

  DeviceInfo device;
  Problem problem;
  State state = State::unfinished;
  std::optional<Measurement> best;  // The winner's, or else the quickest so far.
  std::optional<Verdict> verdict;
  std::size_t configs = 0;  // How many have been tried, in any run.
  std::size_t failed_configs = 0;
  bool was_stale = false;  // It had results only from another kernel source, compiler or driver.
  std::string failure;
};

struct TuneReport {
  std::vector<Outcome> outcomes;
  int compiled = 0;
  std::size_t failed_points = 0;  // Inside buckets.
  bool stopped = false;           // By the deadline.
  TimeSpent spent;                // Summed over the devices.
};

// Calls come one at a time, from any thread.
struct TuneListener {
  Notify message;
  std::function<void(std::size_t done, std::size_t total)> progress;
};

// Tunes on each kind of device that the request names. This process never opens one.
TuneReport tune(const TuneRequest& request, Deadline& deadline, const TuneListener& listener);

}  // namespace tilesweep
