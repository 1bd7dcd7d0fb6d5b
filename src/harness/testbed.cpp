#include "harness/testbed.h"

#include <algorithm>
#include <array>

namespace tilesweep {
namespace {

constexpr int kMaxRuns = 8;
constexpr int kRepeatRuns = 3;
constexpr std::size_t kMaxOutputs = 3;

// What the device writes during one verification.
struct Readback {
  std::array<u64, 2> times;
  std::array<std::array<harness::Report, kMaxOutputs>, kMaxRuns> reports;  // By run and output.
};

constexpr std::size_t kReadbackRoom = round_up(sizeof(Readback), kOperandAlignment);

}  // namespace

Testbed::Testbed(Harness& harness, const Operation& operation, const Call& call,
                 std::vector<std::int32_t> group_ends)
    : Testbed(harness, call, std::make_shared<TestSets>(harness, operation, call, std::move(group_ends))) {}

Testbed::Testbed(Harness& harness, const Call& call, std::shared_ptr<TestSets> sets)
    : harness_(harness), call_(call), operands_(sets->operation().operands(call)), sets_(std::move(sets)) {
  const std::vector<std::int32_t>& ends = sets_->group_ends();
  const std::size_t ends_bytes = ends.size() * sizeof(std::int32_t);
  bookkeeping_ = harness.borrow(kReadbackRoom + ends_bytes);
  harness.device().copy(bookkeeping_.get() + kReadbackRoom, ends.data(), ends_bytes, harness.stream());
  gathered_rows_ = harness.upload(gathered_rows(call, ends));
  // `ends` may be those of a call with more rows.
  const std::int64_t rows_in_no_group = std::max<std::int64_t>(call.m - ends.back(), 0);
  for (const Operand& operand : operands_) {
    if (!operand.is_output()) continue;
    outputs_.emplace_back(harness, std::string(operand.name), operand.extent,
                          operand.extent.rows - rows_in_no_group);
  }
  if (outputs_.size() > kMaxOutputs) throw Error("the harness checks at most {} outputs", kMaxOutputs);
}

Operands Testbed::with_outputs(Operands inputs) const {
  auto output = outputs_.begin();
  for (const Operand& operand : operands_) {
    if (operand.is_output()) operand.bind(inputs, (output++)->data());
    if (operand.role == Operand::Role::group_ends) operand.bind(inputs, bookkeeping_.get() + kReadbackRoom);
    if (operand.role == Operand::Role::gathered_rows) operand.bind(inputs, gathered_rows_.get());
  }
  return inputs;
}

void Testbed::prepare(DataSet set) {
  sets_->get(set);
  stopwatch();
  harness_.device().synchronize(harness_.stream());
}

Stopwatch& Testbed::stopwatch() {
  if (!stopwatch_) stopwatch_.emplace(harness_, operands_, with_outputs({}), sets_->group_ends());
  return *stopwatch_;
}

std::optional<Mismatch> Testbed::verify(const Plan& plan, DataSet set, int runs) {
  runs = std::clamp(runs, 1, kMaxRuns);
  const TestData& test = sets_->get(set);
  const Operands operands = with_outputs(test.inputs);
  const auto expected = [&](std::size_t i) { return test.expected.at(outputs_[i].name()); };
  const Reference& reference = sets_->operation().reference();
  auto* const remote = reinterpret_cast<Readback*>(bookkeeping_.get());
  const auto stamp = [&](int i) { harness_.run(kStampJob, harness::Stamp{&remote->times[i], 0}, 1); };

  harness_.device().fill(remote, 0, sizeof(Readback), harness_.stream());
  for (int run = 0; run < runs; ++run) {
    for (const GuardedOutput& output : outputs_) output.poison();
    // Otherwise values from the last launch could hide those that this one fails to write.
    if (plan.workspace_bytes() > 0)
      harness_.device().fill(harness_.workspace(), 0xff, plan.workspace_bytes(), harness_.stream());
    stamp(0);
    harness_.launch(plan, operands);
    stamp(1);
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const Tolerance tolerance = reference.tolerance_of(outputs_[i].name(), call_, set);
      outputs_[i].compare(expected(i), tolerance, runs > 1, &remote->reports[run][i]);
    }
  }
  Readback local{};
  harness_.device().copy(&local, remote, sizeof(Readback), harness_.stream());
  verified_us_ = 1e-3 * static_cast<double>(local.times[1] - local.times[0]);

  for (int run = 0; run < runs; ++run) {
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      auto mismatch = outputs_[i].read_report(local.reports[run][i], local.reports[0][i], expected(i));
      if (!mismatch) continue;
      mismatch->log = fmt::format("on {} data, {}", data_set_name(set), mismatch->log);
      return mismatch;
    }
  }
  return std::nullopt;
}

std::optional<Mismatch> Testbed::verify(const Plan& plan) {
  if (auto mismatch = verify(plan, DataSet::exact)) return mismatch;
  // The order of additions shows only where they round, so it is the random data that is repeated.
  if (auto mismatch = verify(plan, DataSet::random, kRepeatRuns)) return mismatch;
  return verify(plan, DataSet::positive);
}

}  // namespace tilesweep
