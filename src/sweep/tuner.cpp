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

std::vector<Problem> TuneRequest::family_samples() const {
  std::vector<Problem> samples;
  for (const std::vector<Problem>* list : {&workload.problems, &workload.layers}) {
    for (const Problem& problem : *list) {
      if (std::ranges::count(samples, problem.family, &Problem::family) == 0) samples.push_back(problem);
    }
  }
  return samples;
}

std::vector<Problem> searched_problems(const Workload& workload, const BucketRequest& buckets) {
  std::vector<Problem> problems = workload.problems;
  std::set<Problem> given;
  if (!workload.layers.empty()) given.insert(problems.begin(), problems.end());
  for (Problem layer : workload.layers) {
    for (const LayerBucket& bucket : initial_buckets(layer, buckets)) {
      layer.m = bucket.top;
      if (!given.contains(layer)) problems.push_back(layer);
    }
  }
  return problems;
}

TuneReport tune(const TuneRequest& request, Deadline& deadline, const Notify& message, Progress& progress) {
  TuneReport report;
  const WallClock clock;
  // It goes on to measure, since starting a driver takes a while.
  std::unique_ptr<Responder> first_worker = request.kernels->start_worker({});
  std::vector<DeviceInfo> devices;
  try {
    devices = choose_devices(first_worker->ask({{"op", WorkerOp::discover}}, deadline, 0).at("discoveries"),
                             request.device);
  } catch (const Stopped&) {
    report.unreached.emplace_back(DeviceInfo(), searched_problems(request.workload, request.buckets));
    report.stopped = true;
    return report;
  }
  report.spent.start_up = clock.seconds();
  // These throw if a family has no kernel for a device, before anything is written.
  for (const Problem& problem : request.family_samples()) {
    for (const DeviceInfo& device : devices) request.family_of(problem).spaces_for(device.arch);
  }
  Database database(request.database, Access::tune);
  announce(request, devices, message);

  std::mutex mutex;
  const Notify one_at_a_time = [&](const std::string& text) {
    const std::lock_guard lock(mutex);
    message(text);
  };
  std::list<TuningRun> runs;
  std::vector<std::function<void()>> jobs;
  for (const std::vector<DeviceInfo>& group : by_kind(devices)) {
    std::vector<Measurer> measurers;
    for (const DeviceInfo& device : group) {
      measurers.emplace_back(std::exchange(first_worker, request.kernels->start_worker({})), device.id,
                             request.timeout, deadline);
    }
    TuningRun& run = runs.emplace_back(request, database, group.front(), std::move(measurers), deadline,
                                       one_at_a_time, progress);
    jobs.emplace_back([&run] { run.run(); });
  }
  run_together(jobs, deadline);
  for (const TuningRun& run : runs) run.add_to(report);
  report.compiled = progress.compiles.done;
  return report;
}

}  // namespace tilesweep
