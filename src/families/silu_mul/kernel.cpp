#include <algorithm>
#include <array>

#include "device/kernel_source.h"
#include "families/code_hash.h"
#include "families/silu_mul/silu_mul.h"
#include "launch/grid_caps.h"

namespace tilesweep::silu_mul {
namespace {

constexpr std::string_view kSource = "silu_mul.cu";
constexpr int kUsualWarps = 4;

// How a config's threads cover a call's rows.
struct Tiling {
  Tiling(const Values& values, const Call& call)
      : vectors(values.at(0)),
        threads(32 * values.at(1)),
        vector_size(
            call.inputs_aligned && call.output_aligned && (call.k | call.lda | call.ldd) % 8 == 0 ? 8 : 1),
        blocks_in_row(ceil_div(call.k, vectors * threads * vector_size)) {}

  int vectors;
  int threads;
  int vector_size;
  std::int64_t blocks_in_row;
};

class SiluMulPlan final : public Plan {
 public:
  SiluMulPlan(const Call& call, const Geometry& geometry, std::shared_ptr<const Function> function)
      : call_(call), geometry_(geometry), function_(std::move(function)) {}

  void launch(const Operands& operands, Stream stream) const override {
    Operands at = operands;
    Call call = call_;
    std::array<void*, 6> arguments{&at.a, &at.d, &call.m, &call.k, &call.lda, &call.ldd};
    function_->launch(geometry_, arguments.data(), stream);
  }

 private:
  Call call_;
  Geometry geometry_;
  std::shared_ptr<const Function> function_;
};

class SiluMulKernel final : public Kernel {
 public:
  std::string_view name() const override { return "generic"; }
  bool runs_on(std::string_view /*arch*/) const override { return true; }

  std::string hash() const override {
    static const std::string hash = code_hash("silu_mul", kernel_source(kSource));
    return hash;
  }

  const std::vector<Parameter>& parameters() const override {
    static const std::vector<Parameter> all{{"VECTORS_PER_THREAD", {1, 2, 4}},
                                            {"num_warps", {2, kUsualWarps, 8}}};
    return all;
  }
  std::optional<ConfigError> check_config(const Values&, std::string_view) const override { return {}; }
  std::optional<std::string> why_unsupported(const Call&) const override { return {}; }

  // The CPU has no warps. On a GPU, a thread's later vectors must have some of the row to cover.
  std::vector<Values> candidates(const Call& call, const DeviceInfo& device) const override {
    std::vector<Values> suited = all_combinations(parameters());
    std::erase_if(suited, [&](const Values& values) {
      if (device.backend == Backend::cpu) return values[1] != kUsualWarps;
      return values[0] > 1 && Tiling({values[0] / 2, values[1]}, call).blocks_in_row == 1;
    });
    return suited;
  }

  // The blocks run in waves, each of which waits for memory once, unless bandwidth limits them.
  double estimate_us(const Values& values, const Call& call, const DeviceInfo& device) const override {
    constexpr double kLaunchUs = 1;
    constexpr double kLatencyUs = 0.7;
    constexpr double kVectorUs = 0.15;
    constexpr int kThreadsPerSm = 2048;
    const Tiling tiling(values, call);
    const std::int64_t resident = std::max(device.sm_count, 1) * kThreadsPerSm / tiling.threads;
    const auto waves = static_cast<double>(ceil_div(call.m * tiling.blocks_in_row, resident));
    const double waves_us = waves * (kLatencyUs + kVectorUs * tiling.vectors);
    const double bytes = 6 * static_cast<double>(call.m) * static_cast<double>(call.k);
    const double memory_us = bytes / (1e3 * (device.memory_gbps > 0 ? device.memory_gbps : 1000));
    return kLaunchUs + std::max(waves_us, memory_us) + 0.05 * std::min(waves_us, memory_us);
  }

  Values default_values(std::int64_t m, std::string_view) const override {
    return {m <= 128 ? 1 : 2, kUsualWarps};
  }

  std::optional<Program> program(const Values& values, const Call& call) const override {
    const Tiling tiling(values, call);
    return Program{fmt::format("#define ELEMENT {}\n#define INTERLEAVED {}\n#define VECTOR_SIZE {}\n"
                               "#define VECTORS_PER_THREAD {}\n#define BLOCK_THREADS {}\n{}",
                               element_type(call.dtype), is_interleaved(call), tiling.vector_size,
                               tiling.vectors, tiling.threads, kernel_source(kSource)),
                   "tilesweep_silu_mul"};
  }

  std::unique_ptr<Plan> plan(const Values& values, const Call& call, Device& device,
                             std::shared_ptr<const Function> function) const override {
    const Tiling tiling(values, call);
    const std::int64_t rows =
        cap_grid_y(call.m, tiling.threads, tiling.blocks_in_row, {.backend = device.info().backend});
    return std::make_unique<SiluMulPlan>(
        call, Geometry{.grid = {tiling.blocks_in_row, rows}, .block = {tiling.threads}}, std::move(function));
  }
};

}  // namespace

std::shared_ptr<const Kernel> make_kernel() { return std::make_shared<SiluMulKernel>(); }

}  // namespace tilesweep::silu_mul
