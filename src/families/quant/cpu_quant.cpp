#include <algorithm>
#include <array>
#include <thread>

#include "families/quant/quant_kernel.h"
#include "support/arithmetic.h"

namespace tilesweep::quant {
namespace {

// A thread takes about as long to start as this many elements take to quantise.
constexpr std::int64_t kElementsPerThreadStart = std::int64_t{1} << 17;

int useful_threads(int block_rows, const Call& call, const DeviceInfo& device) {
  const std::int64_t worthwhile =
      std::min(call.m * call.k / kElementsPerThreadStart, ceil_div(call.m, block_rows));
  return static_cast<int>(std::clamp<std::int64_t>(worthwhile, 1, std::max(device.sm_count, 1)));
}

class CpuPlan final : public Plan {
 public:
  CpuPlan(const Call& call, int threads, std::shared_ptr<const Function> function)
      : call_(call), threads_(threads), function_(std::move(function)) {}

  void launch(const Operands& operands, Stream stream) const override {
    Arguments arguments = arguments_for(call_, operands);
    i64 next_row = 0;
    std::array<void*, 2> pointers{&arguments, &next_row};
    const auto work = [&] { function_->launch({}, pointers.data(), stream); };
    std::vector<std::jthread> helpers(threads_ - 1);
    for (std::jthread& helper : helpers) helper = std::jthread(work);
    work();
  }

 private:
  Call call_;
  int threads_;
  std::shared_ptr<const Function> function_;
};

class CpuKernel final : public QuantKernel {
 public:
  CpuKernel() : QuantKernel("quant_cpu.cpp") {}

  std::string_view name() const override { return "cpu"; }
  bool runs_on(std::string_view arch) const override { return arch == "cpu"; }

  const std::vector<Parameter>& parameters() const override {
    static const std::vector<Parameter> all{{"BLOCK_SIZE_M", {1, 8, 64, 512}}};
    return all;
  }

  std::vector<Values> candidates(const Call& call, const DeviceInfo&) const override {
    std::vector<Values> suited = all_combinations(parameters());
    std::erase_if(suited,
                  [&](const Values& values) { return values[0] > std::max<std::int64_t>(call.m, 1); });
    return suited;
  }

  // The busiest thread's blocks, each of which it claims with an atomic addition.
  double estimate_us(const Values& values, const Call& call, const DeviceInfo& device) const override {
    constexpr double kElementUs = 0.0005;
    constexpr double kClaimUs = 0.03;
    const int block_rows = values.at(0);
    const std::int64_t blocks =
        ceil_div(ceil_div(call.m, block_rows), useful_threads(block_rows, call, device));
    return static_cast<double>(blocks) * (kClaimUs + kElementUs * static_cast<double>(block_rows * call.k));
  }

  Values default_values(std::int64_t m, std::string_view) const override { return {m <= 256 ? 1 : 8}; }

  std::optional<Program> program(const Values& values, const Call& call) const override {
    return Program{source_for(call, parameter_macros(parameters(), values)), "quant_cpu"};
  }

  std::unique_ptr<Plan> plan(const Values& values, const Call& call, Device& device,
                             std::shared_ptr<const Function> function) const override {
    return std::make_unique<CpuPlan>(call, useful_threads(values.at(0), call, device.info()),
                                     std::move(function));
  }
};

}  // namespace

std::shared_ptr<const Kernel> make_cpu_kernel() { return std::make_shared<CpuKernel>(); }

}  // namespace tilesweep::quant
