#include <algorithm>
#include <array>

#include "families/steps/step_kernel.h"
#include "support/arithmetic.h"
#include "support/parallel.h"

namespace tilesweep::steps {
namespace {

constexpr int kUsualTask = 1 << 17;

std::int64_t rows_per_task(const Values& values, const Call& call) {
  return ceil_div(std::int64_t{values.at(0)}, call.k);
}

class CpuPlan final : public Plan {
 public:
  CpuPlan(const Step& step, const Call& call, i64 task_rows, std::shared_ptr<const Function> function)
      : step_(step), call_(call), task_rows_(task_rows), function_(std::move(function)) {}

  void launch(const Operands& operands, Stream stream) const override {
    Arguments arguments = arguments_for(step_, call_, operands);
    const auto run_task = [&](std::size_t task) {
      i64 rows = task_rows_;
      i64 first = static_cast<i64>(task) * rows;
      std::array<void*, 3> pointers{&arguments, &first, &rows};
      function_->launch({}, pointers.data(), stream);
    };
    if (call_.m <= task_rows_) return run_task(0);
    parallel_for(ceil_div(call_.m, task_rows_), run_task);
  }

 private:
  Step step_;
  Call call_;
  i64 task_rows_;
  std::shared_ptr<const Function> function_;
};

class CpuKernel final : public StepKernel {
 public:
  explicit CpuKernel(Kind kind) : StepKernel(kind, "step_cpu.cpp") {}

  std::string_view name() const override { return "cpu"; }
  bool runs_on(std::string_view arch) const override { return arch == "cpu"; }

  // A task is the rows that a thread takes at a time. A call of one task starts no thread.
  const std::vector<Parameter>& parameters() const override {
    static const std::vector<Parameter> all{
        {"ELEMENTS_PER_TASK", {kUsualTask / 8, kUsualTask, kUsualTask * 8}}};
    return all;
  }
  std::optional<ConfigError> check_config(const Values&, std::string_view) const override { return {}; }

  // The first size that makes the call one task stands for the larger ones.
  std::vector<Values> candidates(const Call& call, const DeviceInfo&) const override {
    std::vector<Values> suited;
    for (const Values& values : all_combinations(parameters())) {
      suited.push_back(values);
      if (rows_per_task(values, call) >= call.m) break;
    }
    return suited;
  }

  double estimate_us(const Values& values, const Call& call, const DeviceInfo& device) const override {
    constexpr double kElementUs = 0.001;
    constexpr double kThreadStartUs = 40;
    const std::int64_t rows = std::clamp<std::int64_t>(call.m, 1, rows_per_task(values, call));
    const std::int64_t tasks = ceil_div(call.m, rows);
    const std::int64_t threads = std::clamp<std::int64_t>(tasks, 1, std::max(device.sm_count, 1));
    return (tasks > 1 ? kThreadStartUs * static_cast<double>(threads) : 0) +
           kElementUs * static_cast<double>(ceil_div(tasks, threads) * rows * call.k);
  }

  Values default_values(std::int64_t, std::string_view) const override { return {kUsualTask}; }

  std::optional<Program> program(const Values&, const Call& call) const override {
    return Program{source_for(call, ""), "step_cpu"};
  }

  std::unique_ptr<Plan> plan(const Values& values, const Call& call, Device&,
                             std::shared_ptr<const Function> function) const override {
    return std::make_unique<CpuPlan>(step_of(call), call, rows_per_task(values, call), std::move(function));
  }
};

}  // namespace

std::shared_ptr<const Kernel> make_cpu_kernel(Kind kind) { return std::make_shared<CpuKernel>(kind); }

}  // namespace tilesweep::steps
