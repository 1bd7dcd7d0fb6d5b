#include "sweep/tuner.h"

#include <fmt/ranges.h>

#include <list>
#include <mutex>
#include <set>

#include "sweep/device_choice.h"
#include "sweep/tuning_run.h"

namespace tilesweep {
namespace {

// Devices whose results are interchangeable share a queue.
std::vector<std::vector<DeviceInfo>> by_kind(const std::vector<DeviceInfo>& devices) {
  std::map<std::vector<std::string>, std::vector<DeviceInfo>> kinds;
  for (const DeviceInfo& device : devices)
    kinds[{device_model(device), device.driver, device.compiler}].push_back(device);
  std::vector<std::vector<DeviceInfo>> groups;
  groups.reserve(kinds.size());
  for (auto& [kind, group] : kinds) groups.push_back(std::move(group));
  return groups;
}

void announce(const TuneRequest& request, const std::vector<DeviceInfo>& devices, const Notify& message) {
  if (devices.front().backend == Backend::cpu && !request.device.starts_with("cpu")) {
    message("no GPU was found, so the CPU back end is tuned; `tilesweep devices` says why");
  }
  std::vector<std::string> names;
  names.reserve(devices.size());
  for (const DeviceInfo& device : devices) names.push_back(fmt::format("{} ({})", device.id, device.name));
  message(fmt::format("tuning on {}", fmt::join(names, ", ")));
}

}  // namespace

std::vector<Problem> searched_problems(const Workload& workload, const BucketRequest& buckets) {
  std::vector<Problem> problems = workload.problems;
  std::set<Problem> seen(problems.begin(), problems.end());
  for (Problem layer : workload.layers) {
    for (const LayerBucket& bucket : initial_buckets(layer, buckets)) {
      layer.m = bucket.top;
      if (seen.insert(layer).second) problems.push_back(layer);
    }
  }
  return problems;
}

TuneReport tune(const TuneRequest& request, Deadline& deadline, const TuneListener& listener) {
  TuneReport report;
  const WallClock clock;
  // It goes on to measure, since starting a driver takes a while.
  Worker first_worker;
  std::vector<DeviceInfo> devices;
  try {
    devices = choose_devices(first_worker.ask({{"op", WorkerOp::discover}}, deadline).at("discoveries"),
                             request.device);
  } catch (const Stopped&) {
    return {.stopped = true};
  }
  report.spent.start_up = clock.seconds();
  // These throw if a family has no kernel for a device, before anything is written.
  for (const DeviceInfo& device : devices) {
    for (const Problem& problem : searched_problems(request.workload, request.buckets)) {
      (request.own_family != nullptr ? *request.own_family : family_named(problem.family))
          .kernels_for(device.arch);
    }
  }
  Database database(request.database, Access::tune);
  announce(request, devices, listener.message);

  std::mutex mutex;
  std::size_t done = 0;
  std::size_t total = 0;
  const TuningRun::Hooks hooks{[&](const std::string& text) {
                                 const std::lock_guard lock(mutex);
                                 listener.message(text);
                               },
                               [&](std::size_t steps_done, std::size_t steps_added) {
                                 const std::lock_guard lock(mutex);
                                 listener.progress(done += steps_done, total += steps_added);
                               }};
  std::list<TuningRun> runs;
  std::vector<std::function<void()>> jobs;
  for (const std::vector<DeviceInfo>& group : by_kind(devices)) {
    std::vector<Measurer> measurers;
    for (const DeviceInfo& device : group) {
      measurers.emplace_back(std::exchange(first_worker, Worker()), device.id, request.manifest,
                             request.timeout, deadline);
    }
    TuningRun& run =
        runs.emplace_back(request, database, group.front(), std::move(measurers), deadline, hooks);
    jobs.emplace_back([&run] { run.run(); });
  }
  run_together(jobs, deadline);
  for (const TuningRun& run : runs) run.add_to(report);
  return report;
}

}  // namespace tilesweep
