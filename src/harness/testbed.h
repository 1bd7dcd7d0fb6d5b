// Checks and times launch plans:
//   Harness harness(*device);
//   Testbed testbed(harness, *family.operation, call);
//   const auto plan = harness.plan(config, call);
//   if (const auto mismatch = testbed.verify(*plan)) ...
//   const std::vector<Timing> timings = testbed.time_in_turn({plan.get(), vendor.get()});
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/harness.h"
#include "harness/output.h"
#include "harness/stopwatch.h"
#include "harness/test_data_cache.h"

namespace tilesweep {

// One call's operands on a device. M, N and K are at least 1.
class Testbed {
 public:
  // `group_ends` routes a grouped call, which is otherwise routed by routing_for. Throws DeviceError, here
  // or later, if memory runs out.
  Testbed(Harness& harness, const Operation& operation, const Call& call,
          std::vector<std::int32_t> group_ends = {});
  // On the first rows of `sets`, which come from a TestDataCache.
  Testbed(Harness& harness, const Call& call, std::shared_ptr<TestSets> sets);

  // Makes a data set and its reference now, and waits for them. Otherwise its first use does.
  void prepare(DataSet set);
  // Launches the plan `runs` times. Each output must be right, and all the same bit for bit.
  std::optional<Mismatch> verify(const Plan& plan, DataSet set, int runs = 1);
  // On the exact, the random and the all-positive data, with repeats.
  std::optional<Mismatch> verify(const Plan& plan);

  // How long the plan took when `verify` last launched one: once, with the cache as it was.
  double verified_us() const { return verified_us_; }
  // See Stopwatch.
  Timing screen(const Plan& plan, int launches) { return stopwatch().screen(plan, launches); }
  std::vector<Timing> time_in_turn(const std::vector<const Plan*>& plans, double seconds = 0.1) {
    return stopwatch().time_in_turn(plans, seconds);
  }
  std::vector<Timing> time_sustained(const std::vector<const Plan*>& plans, double seconds_each) {
    return stopwatch().time_sustained(plans, seconds_each);
  }

 private:
  Stopwatch& stopwatch();
  Operands with_outputs(Operands inputs) const;

  Harness& harness_;
  Call call_;
  std::vector<Operand> operands_;
  std::shared_ptr<TestSets> sets_;
  Buffer bookkeeping_;  // What `verify` reads back, and then the group ends.
  Buffer gathered_rows_;
  std::vector<GuardedOutput> outputs_;
  std::optional<Stopwatch> stopwatch_;
  double verified_us_ = 0;
};

}  // namespace tilesweep
