#include <algorithm>
#include <array>

#include "families/fields.h"
#include "families/portable/target.h"
#include "families/steps/layout.h"
#include "families/steps/step_kernel.h"

namespace tilesweep::steps {
namespace {

constexpr int kUsualWarps = 4;

const Fields<Settings>& settings_fields() {
  static const Fields<Settings> fields{{&Settings::elements_per_thread, {"ELEMENTS_PER_THREAD", {8, 16, 32}}},
                                       {&Settings::warps, {"num_warps", {2, kUsualWarps, 8}}},
                                       {&Settings::ctas_per_row, {"CTAS_PER_ROW", {1, 2, 4, 8}}}};
  return fields;
}

// Clusters and programmatic dependent launch both came with sm90.
bool has_clusters(std::string_view arch) {
  const std::optional<portable::Target> target = portable::Target::find(arch);
  return target && target->clusters;
}

class GpuPlan final : public Plan {
 public:
  GpuPlan(const Step& step, const Call& call, const Geometry& geometry, Overlap overlap,
          std::shared_ptr<const Function> function)
      : step_(step), call_(call), geometry_(geometry), overlap_(overlap), function_(std::move(function)) {}

  void launch(const Operands& operands, Stream stream) const override {
    Arguments arguments = arguments_for(step_, call_, operands);
    std::array<void*, 1> pointers{&arguments};
    function_->launch(geometry_, pointers.data(), stream, overlap_);
  }

 private:
  Step step_;
  Call call_;
  Geometry geometry_;
  Overlap overlap_;
  std::shared_ptr<const Function> function_;
};

class GpuKernel final : public StepKernel {
 public:
  explicit GpuKernel(Kind kind) : StepKernel(kind, "step_rowwise.cu") {}

  std::string_view name() const override { return "gpu"; }
  bool runs_on(std::string_view arch) const override {
    return arch.starts_with("gfx") || portable::Target::find(arch);
  }

  const std::vector<Parameter>& parameters() const override { return settings_fields().parameters(); }

  std::optional<ConfigError> check_config(const Values& values, std::string_view arch) const override {
    if (settings_fields().read(values).ctas_per_row == 1 || has_clusters(arch)) return std::nullopt;
    return ConfigError{"CTAS_PER_ROW", fmt::format("must be 1 on {}, which has no clusters", arch)};
  }

  std::vector<Values> candidates(const Call& call, const DeviceInfo& device) const override {
    std::vector<Values> suited = all_combinations(parameters());
    std::erase_if(suited, [&](const Values& values) {
      return check_config(values, device.arch) || !suits(settings_fields().read(values), call, device);
    });
    return suited;
  }

  double estimate_us(const Values& values, const Call& call, const DeviceInfo& device) const override {
    return estimate_microseconds(layout_of(values, call), step_of(call), call, device);
  }

  // With few rows, more threads cut the latency. With many, more loads in flight for each fill the bus.
  Values default_values(std::int64_t m, std::string_view) const override {
    return settings_fields().write({m <= 128 ? 16 : 32, kUsualWarps, 1});
  }

  std::optional<Program> program(const Values& values, const Call& call) const override {
    const Layout layout = layout_of(values, call);
    const std::string macros = fmt::format(
        "#define ALIGNED {}\n#define VECTORS_PER_THREAD {}\n#define BLOCK_THREADS {}\n#define TEAM_LANES {}\n"
        "#define CLUSTER_BLOCKS {}\n#define ONE_PASS {}\n",
        layout.aligned, layout.elements_per_thread / kVectorElements, layout.block_threads, layout.team_lanes,
        layout.cluster_blocks, layout.passes == 1);
    return Program{source_for(call, macros), "step_rowwise"};
  }

  std::unique_ptr<Plan> plan(const Values& values, const Call& call, Device& device,
                             std::shared_ptr<const Function> function) const override {
    const Overlap overlap = has_clusters(device.info().arch) ? Overlap::with_previous : Overlap::none;
    return std::make_unique<GpuPlan>(step_of(call), call,
                                     layout_of(values, call).geometry(call, device.info()), overlap,
                                     std::move(function));
  }

 private:
  Layout layout_of(const Values& values, const Call& call) const {
    return Layout::of(settings_fields().read(values), step_of(call), call);
  }

  // Not if a value changes nothing. A cluster must also have idle multiprocessors to use, or rows so wide
  // that a multiprocessor would hold only one.
  bool suits(const Settings& settings, const Call& call, const DeviceInfo& device) const {
    const Step step = step_of(call);
    const Layout layout = Layout::of(settings, step, call);
    Settings plain = settings;
    plain.warps = kUsualWarps;
    if (settings.warps != kUsualWarps && layout == Layout::of(plain, step, call)) return false;
    if (settings.ctas_per_row == 1) return true;
    if (layout.cluster_blocks == 1 || layout.block_threads == kWarpThreads) return false;
    return call.m * layout.cluster_blocks <= 2 * std::int64_t{device.sm_count} ||
           layout.block_threads * layout.data_registers(step) > 6144;
  }
};

}  // namespace

std::shared_ptr<const Kernel> make_gpu_kernel(Kind kind) { return std::make_shared<GpuKernel>(kind); }

}  // namespace tilesweep::steps
