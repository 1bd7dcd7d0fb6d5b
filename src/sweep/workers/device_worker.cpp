#include "sweep/workers/device_worker.h"

#include <algorithm>

#include "families/vendor.h"
#include "sweep/workers/deadline.h"

namespace tilesweep {

DeviceWorker::DeviceWorker(const std::string& device, std::shared_ptr<const KernelProvider> kernels,
                           Enter enter)
    : enter_(std::move(enter)),
      kernels_(std::move(kernels)),
      device_(open_device(device)),
      harness_(*device_) {}

nlohmann::json DeviceWorker::answer(const nlohmann::json& request) {
  const WorkerOp op = request.at("op");
  reference_seconds_ = 0;
  nlohmann::json result;
  if (op == WorkerOp::open) {
    // Starting the vendor's library takes a while, which the first compiles hide.
    start_vendor_library(device_->info());
  } else {
    select(request.at("problem"), request.at("kernel_hash"));
    if (op == WorkerOp::time_in_turn) {
      result = time_in_turn(request);
    } else {
      const auto plan = plan_for(request.at("config"));
      result = op == WorkerOp::screen ? screen(*plan, request.at("us"))
                                      : confirm(*plan, request.at("us"), request.at("all_sets"));
    }
  }
  return {{"result", result}, {"reference_seconds", reference_seconds_}, {"tainted", tainted_}};
}

void DeviceWorker::select(const Problem& problem, const std::string& kernel_hash) {
  if (testbed_ && problem == problem_) return;
  testbed_.reset();
  prepared_.clear();
  family_ = &kernels_->family(problem.family);
  if (family_->hash(device_->info().arch) != kernel_hash)
    throw Error("the kernel's source changed during the run");
  problem_ = problem;
  call_ = family_->call_for(problem);
  // A user's kernel gets inputs of its own size, after which any read finds NaNs.
  if (family_->is_users()) test_data_.clear();
  testbed_.emplace(harness_, call_, test_data_.find(*family_->operation, call_));
}

void DeviceWorker::prepare(DataSet set) {
  if (std::ranges::count(prepared_, set) > 0) return;
  enter_(Stage::setup, 0);
  const WallClock clock;
  testbed_->prepare(set);
  prepared_.push_back(set);
  reference_seconds_ += clock.seconds();
}

std::unique_ptr<Plan> DeviceWorker::plan_for(const nlohmann::json& config) {
  enter_(Stage::load, 0);
  return harness_.plan({family_->spaces.at(config.at("kernel")).get(), config.at("values")}, call_);
}

void DeviceWorker::expect(int launches, double us) const {
  enter_(Stage::run, kTimeoutFactor * launches * us * 1e-6);
}

Attempt DeviceWorker::report_wrong(const Mismatch& mismatch) {
  // A kernel that is wrong may have written to its inputs too.
  testbed_.reset();
  test_data_.clear();
  tainted_ = mismatch.stray_write;
  return {.status = Status::wrong, .log = mismatch.log};
}

Attempt DeviceWorker::screen(const Plan& plan, double best_us) {
  prepare(DataSet::exact);
  // A user's kernel runs twice, so that one that overwrites its inputs fails itself, and not the next one.
  const int runs = family_->is_users() ? 2 : 1;
  for (int run = 0; run < runs; ++run) {
    expect(0, 0);
    if (const auto mismatch = testbed_->verify(plan, DataSet::exact)) return report_wrong(*mismatch);
  }
  const double us = testbed_->verified_us();
  const int launches = screening_launches(us, best_us, device_->info().backend != Backend::cpu, false);
  if (launches == 0) return {.timing = {.us = us, .samples = 1}};
  expect(launches + 1, us);
  return {.timing = testbed_->screen(plan, launches)};
}

Attempt DeviceWorker::confirm(const Plan& plan, double us, bool all_sets) {
  for (const DataSet set : {DataSet::random, DataSet::positive}) {
    if (set == DataSet::positive && !all_sets) continue;
    prepare(set);
    const int runs = set == DataSet::random ? kConfirmingRuns : 1;
    expect(runs, us);
    if (const auto mismatch = testbed_->verify(plan, set, runs)) return report_wrong(*mismatch);
  }
  return {};
}

RoundResult DeviceWorker::time_in_turn(const nlohmann::json& request) {
  RoundResult result;
  std::vector<std::unique_ptr<Plan>> owned;
  for (const nlohmann::json& config : request.at("configs")) owned.push_back(plan_for(config));
  const std::size_t ours = owned.size();

  enter_(Stage::setup, 0);
  if (request.at("vendor")) {
    const std::string vendor = vendor_name(device_->info());
    for (auto& plan : family_->operation->vendor_plans(device_->info(), call_, 1)) {
      if (const auto mismatch = testbed_->verify(*plan, DataSet::vendor)) {
        result.vendor_fault = fmt::format("{} is left out: {}", vendor, mismatch->log);
      } else {
        result.vendor = vendor;
        owned.push_back(std::move(plan));
      }
    }
  }

  std::vector<const Plan*> plans(owned.size());
  std::ranges::transform(owned, plans.begin(), [](const auto& plan) { return plan.get(); });
  const double seconds = request.at("seconds");
  expect(8 * static_cast<int>(plans.size()), request.at("us").get<double>() + 1e6 * seconds / 8);
  result.timings = request.at("sustained") ? testbed_->time_sustained(plans, seconds)
                                           : testbed_->time_in_turn(plans, seconds);
  result.conditions = device_->conditions();
  if (plans.size() > ours) result.vendor_us = result.timings.back().us;
  result.timings.resize(ours);
  return result;
}

}  // namespace tilesweep
