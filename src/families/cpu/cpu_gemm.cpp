#include "families/cpu/cpu_gemm.h"

#include <algorithm>
#include <array>
#include <thread>

#include "device/kernel_source.h"
#include "families/cpu/cost.h"
#include "families/gemm_traits.h"
#include "kernels/cpu/arguments.h"
#include "support/arithmetic.h"

namespace tilesweep {
namespace cpu {
namespace {

constexpr std::string_view kSource = "gemm_cpu.cpp";
// Fewer independent accumulators than this cannot hide the latency of an FMA.
constexpr int kMinAccumulators = 8;

Blocking blocking_of(const Values& values) {
  return {values.at(0), values.at(1), values.at(2), values.at(3), values.at(4)};
}

// Any larger value of the parameter does the same work as this one, or more.
int smallest_covering(const Parameter& parameter, std::int64_t extent) {
  const auto found = std::ranges::lower_bound(parameter.values, extent);
  return found == parameter.values.end() ? parameter.values.back() : *found;
}

class GemmPlan final : public Plan {
 public:
  GemmPlan(const Blocking& blocking, const Call& call, int cores, std::shared_ptr<const Function> function)
      : call_(call),
        threads_(schedule(blocking, call, cores).threads),
        scratch_lines_(
            ceil_div(scratch_floats(blocking.block_m, blocking.block_n, blocking.block_k), kLineFloats)),
        function_(std::move(function)) {}

  // The threads and their memory last for one launch, so launches share nothing and none outlives the
  // kernel's code.
  void launch(const Operands& operands, Stream stream) const override {
    i64 next_block = 0;
    GemmArguments gemm{.a = operands.a,
                       .w = operands.w,
                       .d = operands.d,
                       .bias = operands.bias,
                       .a_scale = operands.a_scale,
                       .w_scale = operands.w_scale,
                       .offsets = operands.offsets,
                       .a_rows = operands.a_rows,
                       .m = call_.m,
                       .n = call_.n,
                       .k = call_.k,
                       .groups = call_.groups,
                       .lda = call_.lda,
                       .ldw = call_.ldw,
                       .ldd = call_.ldd,
                       .a_scale_stride = call_.a_scale_per_row ? 1 : 0,
                       .w_scale_stride = call_.w_scale_per_row ? 1 : 0,
                       .next_block = &next_block};
    const auto lines = std::make_unique_for_overwrite<Line[]>(scratch_lines_ * threads_);
    const auto work = [&](int thread) {
      float* scratch = lines[scratch_lines_ * thread].floats.data();
      std::array<void*, 2> arguments{&gemm, &scratch};
      function_->launch({}, arguments.data(), stream);
    };
    std::vector<std::jthread> helpers(threads_ - 1);
    for (int thread = 1; thread < threads_; ++thread) helpers[thread - 1] = std::jthread(work, thread);
    work(0);
  }

 private:
  static constexpr int kLineFloats = 16;
  struct alignas(kLineFloats * sizeof(float)) Line {
    std::array<float, kLineFloats> floats;
  };

  Call call_;
  int threads_;
  std::size_t scratch_lines_;
  std::shared_ptr<const Function> function_;
};

class GemmKernel final : public Kernel {
 public:
  explicit GemmKernel(const GemmFormat& format) : format_(format) {}

  std::string_view name() const override { return "cpu"; }
  bool runs_on(std::string_view arch) const override { return arch == "cpu"; }

  std::string hash() const override {
    static const std::string hash = gemm_code_hash("cpu", kernel_source(kSource));
    return hash;
  }

  // In the order of Blocking. Every tile divides every block, so all combinations are legal.
  const std::vector<Parameter>& parameters() const override {
    static const std::vector<Parameter> all{{"BLOCK_SIZE_M", {12, 48, 192}},
                                            {"BLOCK_SIZE_N", {24, 96, 192}},
                                            {"BLOCK_SIZE_K", {256, 512, 1024}},
                                            {"TILE_M", {1, 2, 3, 4}},
                                            {"TILE_N", {4, 6}}};
    return all;
  }

  std::optional<ConfigError> check_config(const Values&, std::string_view) const override {
    return std::nullopt;
  }
  std::optional<std::string> why_unsupported(const Call&) const override { return std::nullopt; }

  std::vector<Values> candidates(const Call& call, const DeviceInfo&) const override {
    const std::vector<Parameter>& all = parameters();
    const std::int64_t rows = std::max<std::int64_t>(1, ceil_div(call.m, call.groups));
    std::vector<Values> suited = all_combinations(all);
    std::erase_if(suited, [&](const Values& values) {
      const Blocking blocking = blocking_of(values);
      const bool oversized = blocking.block_m > smallest_covering(all[0], rows) ||
                             blocking.block_n > smallest_covering(all[1], call.n) ||
                             blocking.block_k > smallest_covering(all[2], call.k) || blocking.tile_m > rows;
      const bool idle = blocking.tile_m < rows && blocking.tile_m * blocking.tile_n < kMinAccumulators;
      return oversized || idle || !fits_registers(blocking);
    });
    return suited;
  }

  double estimate_us(const Values& values, const Call& call, const DeviceInfo& device) const override {
    return schedule(blocking_of(values), call, device.sm_count).microseconds;
  }

  Values default_values(std::int64_t m, std::string_view) const override {
    const int block_m = smallest_covering(parameters()[0], m);
    return {block_m, 96, 512, m == 1 ? 1 : 2, 6};
  }

  std::optional<Program> program(const Values& values, const Call& call) const override {
    return Program{
        gemm_traits_macro(format_, call) + parameter_macros(parameters(), values) + kernel_source(kSource),
        "gemm_cpu"};
  }

  std::unique_ptr<Plan> plan(const Values& values, const Call& call, Device& device,
                             std::shared_ptr<const Function> function) const override {
    return std::make_unique<GemmPlan>(blocking_of(values), call, device.info().sm_count, std::move(function));
  }

 private:
  GemmFormat format_;
};

}  // namespace
}  // namespace cpu

std::shared_ptr<const Kernel> cpu_gemm_kernel(const GemmFormat& format) {
  return std::make_shared<cpu::GemmKernel>(format);
}

}  // namespace tilesweep
