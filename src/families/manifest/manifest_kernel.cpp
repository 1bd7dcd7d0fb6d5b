#include "families/manifest/manifest_kernel.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <limits>

#include "families/manifest/entry_check.h"
#include "launch/cluster.h"
#include "launch/grid_caps.h"
#include "support/hash.h"

namespace tilesweep::manifest {
namespace {

// The CPU back end calls `void entry(void**)`. The user's function is reached by its symbol, whatever its
// namespace and element type, and through a volatile pointer, so that the compiler does not compare the
// types.
constexpr const char* kCpuEntry = "tilesweep_entry";
constexpr std::string_view kCpuAdapter = R"(#line 1 "tilesweep's call of the entry"
extern "C" void tilesweep_user(void*, void*, void*, long long, long long, long long) __asm__("{}");
extern "C" void tilesweep_entry(void** tilesweep_at) {{
  auto* volatile tilesweep_call = tilesweep_user;
  tilesweep_call(*(void**)tilesweep_at[0], *(void**)tilesweep_at[1], *(void**)tilesweep_at[2],
                 *(long long*)tilesweep_at[3], *(long long*)tilesweep_at[4], *(long long*)tilesweep_at[5]);
}}
)";

// A prime: constraints that hold for this N and K ask nothing of their divisors.
constexpr std::int64_t kAwkwardExtent = 4099;

class ManifestPlan final : public Plan {
 public:
  ManifestPlan(const Geometry& geometry, const Call& call, std::shared_ptr<const Function> function)
      : geometry_(geometry), call_(call), function_(std::move(function)) {}

  void launch(const Operands& operands, Stream stream) const override {
    Operands pointers = operands;
    Call call = call_;
    std::array<void*, 6> arguments{&pointers.a, &pointers.w, &pointers.d, &call.m, &call.n, &call.k};
    function_->launch(geometry_, arguments.data(), stream);
  }

 private:
  Geometry geometry_;
  Call call_;
  std::shared_ptr<const Function> function_;
};

class ManifestKernel final : public Kernel {
 public:
  explicit ManifestKernel(Description description)
      : given_(std::move(description)),
        entry_check_(entry_check(given_.source, given_.entry, !given_.grid.empty())),
        legal_(all_combinations(given_.parameters)) {
    for (const Expression& constraint : given_.constraints) {
      if (constraint.uses_shape()) continue;
      std::erase_if(legal_, [&](const Values& values) { return constraint(values, {}) == 0; });
      if (legal_.empty())
        throw UsageError("{}: \"{}\" leaves no config", constraint.field(), constraint.text());
    }
    // Other values and constraints leave a config's measurements as good as they were, so they do not count.
    std::string identity = fmt::format("{} {}\n", given_.entry, dtype_name(given_.dtype));
    for (const auto* field :
         {&given_.grid, &given_.block, &given_.shared_bytes, &given_.ctas_per_cga, &given_.num_ctas}) {
      for (const Expression& part : *field) identity += fmt::format("{} {}\n", part.field(), part.text());
    }
    hash_ = content_hash(identity + given_.source.contents()).substr(0, 16);
  }

  std::string_view name() const override { return given_.entry; }
  Origin origin() const override { return Origin::user; }
  bool runs_on(std::string_view arch) const override { return (arch == "cpu") == given_.grid.empty(); }
  std::string hash() const override { return hash_; }
  const std::vector<Parameter>& parameters() const override { return given_.parameters; }

  std::optional<ConfigError> check_config(const Values& values, std::string_view) const override {
    for (const Expression& constraint : given_.constraints) {
      if (constraint.uses_shape() || constraint(values, {}) != 0) continue;
      return ConfigError{fmt::format("{}", fmt::join(constraint.parameters(), ", ")),
                         "breaks the constraint " + constraint.text()};
    }
    return std::nullopt;
  }

  std::optional<std::string> why_unsupported(const Call& call) const override {
    if (call.bias || call.groups != 1) return "a manifest's kernel takes no bias and no groups";
    if (call.lda != call.k || call.ldw != call.k || call.ldd != call.n)
      return "a manifest's kernel takes no strides";
    if (first_suited(call) != nullptr) return std::nullopt;
    return fmt::format("no config meets the constraints, such as {}",
                       broken_by(legal_.front(), call)->text());
  }

  std::vector<Values> candidates(const Call& call, const DeviceInfo&) const override {
    std::vector<Values> suited = legal_;
    std::erase_if(suited, [&](const Values& values) { return broken_by(values, call) != nullptr; });
    return suited;
  }

  double estimate_us(const Values&, const Call&, const DeviceInfo&) const override { return 0; }

  Values default_values(std::int64_t m, std::string_view) const override {
    const Values* general = first_suited({.m = m, .n = kAwkwardExtent, .k = kAwkwardExtent});
    return general != nullptr ? *general : legal_.front();
  }

  std::optional<Program> program(const Values& values, const Call&) const override {
    const std::string text = parameter_macros(given_.parameters, values) + given_.source.text + entry_check_;
    if (!given_.grid.empty()) return Program{text, given_.entry, given_.source.headers};
    return Program{text + fmt::format(kCpuAdapter, given_.entry), kCpuEntry, given_.source.headers};
  }

  // A config that cannot launch is a failure of that config, which the sweep records, and not of the run.
  std::unique_ptr<Plan> plan(const Values& values, const Call& call, Device& device,
                             std::shared_ptr<const Function> function) const override {
    try {
      if (const Expression* broken = broken_by(values, call))
        throw UsageError("it breaks the constraint {}", broken->text());
      return std::make_unique<ManifestPlan>(geometry(values, call, device.info().backend), call,
                                            std::move(function));
    } catch (const UsageError& error) {
      throw DeviceError("{}", error.what());
    }
  }

 private:
  const Expression* broken_by(const Values& values, const Call& call) const {
    const auto found = std::ranges::find_if(given_.constraints, [&](const Expression& constraint) {
      return constraint.uses_shape() && constraint(values, call) == 0;
    });
    return found == given_.constraints.end() ? nullptr : &*found;
  }

  const Values* first_suited(const Call& call) const {
    const auto found = std::ranges::find_if(
        legal_, [&](const Values& values) { return broken_by(values, call) == nullptr; });
    return found == legal_.end() ? nullptr : &*found;
  }

  Geometry geometry(const Values& values, const Call& call, Backend backend) const {
    if (given_.grid.empty()) return {};
    const auto triple = [&](const std::vector<Expression>& parts) {
      return Dim3{parts[0](values, call), parts[1](values, call), parts[2](values, call)};
    };
    const std::int64_t shared_bytes = given_.shared_bytes.empty() ? 0 : given_.shared_bytes[0](values, call);
    if (shared_bytes < 0 || shared_bytes > std::numeric_limits<int>::max())
      throw UsageError("shared_bytes is {}", shared_bytes);
    ClusterRequest clusters;
    if (!given_.ctas_per_cga.empty()) clusters.ctas_per_cga = triple(given_.ctas_per_cga);
    if (!given_.num_ctas.empty()) clusters.num_ctas = given_.num_ctas[0](values, call);
    const Geometry launch = with_clusters({.grid = triple(given_.grid),
                                           .block = triple(given_.block),
                                           .shared_bytes = static_cast<int>(shared_bytes)},
                                          clusters);
    check_launch_limits(launch, backend);
    return launch;
  }

  Description given_;
  std::string entry_check_;
  std::vector<Values> legal_;  // Under the constraints that hold whatever the shape.
  std::string hash_;
};

}  // namespace

std::shared_ptr<const Kernel> make_kernel(Description description) {
  return std::make_shared<ManifestKernel>(std::move(description));
}

}  // namespace tilesweep::manifest
