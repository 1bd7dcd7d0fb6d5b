#include <algorithm>
#include <array>
#include <charconv>

#include "families/quant/layout.h"
#include "families/quant/quant_kernel.h"

namespace tilesweep::quant {
namespace {

constexpr int kUsualWarps = 4;

// 90 for "sm90", and 0 for another vendor's architecture.
int compute_capability(std::string_view arch) {
  int capability = 0;
  if (arch.starts_with("sm")) std::from_chars(arch.data() + 2, arch.data() + arch.size(), capability);
  return capability;
}

Settings settings_of(const Values& values) {
  return {values.at(0), values.at(1), values.at(2) != 0,
          values.at(3) != 0 ? CapPolicy::always : CapPolicy::overflow_only};
}

class GpuPlan final : public Plan {
 public:
  GpuPlan(const Call& call, const Geometry& geometry, Overlap overlap,
          std::shared_ptr<const Function> function)
      : call_(call), geometry_(geometry), overlap_(overlap), function_(std::move(function)) {}

  void launch(const Operands& operands, Stream stream) const override {
    Arguments arguments = arguments_for(call_, operands);
    std::array<void*, 1> pointers{&arguments};
    function_->launch(geometry_, pointers.data(), stream, overlap_);
  }

 private:
  Call call_;
  Geometry geometry_;
  Overlap overlap_;
  std::shared_ptr<const Function> function_;
};

class GpuKernel final : public QuantKernel {
 public:
  GpuKernel() : QuantKernel("quant_rowwise.cu") {}

  std::string_view name() const override { return "gpu"; }
  bool runs_on(std::string_view arch) const override {
    return compute_capability(arch) >= 80 || arch.starts_with("gfx");
  }

  // In the order of Settings.
  const std::vector<Parameter>& parameters() const override {
    static const std::vector<Parameter> all{{"ELEMENTS_PER_THREAD", {8, 16, 32, 64}},
                                            {"num_warps", {2, kUsualWarps, 8}},
                                            Parameter::flag("STREAM_INPUT"),
                                            Parameter::choice("GRID_CAP", {"overflow_only", "always"})};
    return all;
  }

  // Leaves out those with a value that changes nothing for this call.
  std::vector<Values> candidates(const Call& call, const DeviceInfo& device) const override {
    std::vector<Values> suited = all_combinations(parameters());
    std::erase_if(suited, [&](const Values& values) {
      const Settings settings = settings_of(values);
      const Layout layout = layout_for(settings, call);
      Settings plain = settings;
      plain.warps = kUsualWarps;
      if (settings.warps != plain.warps && layout == layout_for(plain, call)) return true;
      plain = settings;
      plain.cap = CapPolicy::overflow_only;
      if (settings.cap != plain.cap &&
          geometry_for(settings, call, device).grid == geometry_for(plain, call, device).grid) {
        return true;
      }
      return settings.stream_input && !(layout.aligned && layout.one_pass);
    });
    return suited;
  }

  double estimate_us(const Values& values, const Call& call, const DeviceInfo& device) const override {
    return estimate_microseconds(settings_of(values), call, device);
  }

  // With few rows, more threads cut the latency. With many, more loads in flight for each thread fill the
  // memory bus.
  Values default_values(std::int64_t m, std::string_view) const override {
    return {m <= 128 ? 16 : 32, kUsualWarps, 0, 0};
  }

  std::optional<Program> program(const Values& values, const Call& call) const override {
    const Settings settings = settings_of(values);
    const Layout layout = layout_for(settings, call);
    const std::string macros = fmt::format(
        "#define VECTOR {}\n#define ELEMENTS_PER_THREAD {}\n#define STREAM_INPUT {}\n#define BLOCK_THREADS "
        "{}\n"
        "#define TEAM_LANES {}\n#define TEAMS_ALONG_ROW {}\n#define ONE_PASS {}\n",
        layout.aligned ? "WideVector" : "NarrowVector", settings.elements_per_thread, settings.stream_input,
        layout.block_threads, layout.team_lanes, layout.teams_along_row, layout.one_pass);
    return Program{source_for(call, macros), "quant_rowwise"};
  }

  std::unique_ptr<Plan> plan(const Values& values, const Call& call, Device& device,
                             std::shared_ptr<const Function> function) const override {
    const Overlap overlap =
        compute_capability(device.info().arch) >= 90 ? Overlap::with_previous : Overlap::none;
    return std::make_unique<GpuPlan>(call, geometry_for(settings_of(values), call, device.info()), overlap,
                                     std::move(function));
  }
};

}  // namespace

std::shared_ptr<const Kernel> make_gpu_kernel() { return std::make_shared<GpuKernel>(); }

}  // namespace tilesweep::quant
