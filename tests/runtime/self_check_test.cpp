#include "runtime/self_check.h"

#include "helpers/gpu.h"
#include "helpers/products.h"

namespace tilesweep {
namespace {

// A kernel that counts its plans, and may leave out the last element of K.
class WatchedKernel final : public Kernel {
 public:
  WatchedKernel(const Kernel& real, int dropped) : real_(real), dropped_(dropped) {}

  std::string_view name() const override { return real_.name(); }
  bool runs_on(std::string_view arch) const override { return real_.runs_on(arch); }
  std::string hash() const override { return real_.hash(); }
  const std::vector<Parameter>& parameters() const override { return real_.parameters(); }
  std::optional<ConfigError> check_config(const Values&, std::string_view) const override { return {}; }
  std::optional<std::string> why_unsupported(const Call&) const override { return {}; }
  std::vector<Values> candidates(const Call&, const DeviceInfo&) const override { return {}; }
  double estimate_us(const Values&, const Call&, const DeviceInfo&) const override { return 0; }
  Values default_values(std::int64_t, std::string_view) const override { return {}; }
  std::optional<Program> program(const Values& values, const Call& call) const override {
    return real_.program(values, call);
  }
  std::unique_ptr<Plan> plan(const Values& values, const Call& call, Device& device,
                             std::shared_ptr<const Function> function) const override {
    ++plans;
    Call changed = call;
    changed.k -= dropped_;
    return real_.plan(values, changed, device, std::move(function));
  }

  mutable int plans = 0;

 private:
  const Kernel& real_;
  int dropped_;
};

}  // namespace

TEST_CASE("every GPU but the one that was tested is checked") {
  for (const char* arch : {"sm80", "sm89", "sm100", "sm120"})
    CHECK(needs_self_check({.backend = Backend::cuda, .arch = arch}));
  CHECK(needs_self_check({.backend = Backend::hip, .arch = "gfx942"}));
  CHECK_FALSE(needs_self_check({.backend = Backend::cuda, .arch = "sm90"}));
  CHECK_FALSE(needs_self_check({.backend = Backend::cpu, .arch = "cpu"}));
}

TEST_CASE("the self-check runs once, and refuses a wrong kernel every time") {
  const auto device = open_device("cpu");
  const Family& family = family_named(kGemmA16W16);
  const Config real = family.default_config(8, "cpu");
  const int dropped = GENERATE(0, 1);
  const WatchedKernel kernel(real.kernel(), dropped);
  SelfCheck check(*device);
  for (const std::int64_t m : {7, 8}) {
    const auto require = [&] {
      check.require(family, {&kernel, real.values}, dense_call({.m = m, .n = 33, .k = 70}), nullptr);
    };
    if (dropped == 0) {
      CHECK_NOTHROW(require());
    } else {
      CHECK_THROWS_WITH(require(), mentions("is wrong on cpu, and was not launched"));
    }
  }
  CHECK(kernel.plans == 1);
}

TEST_CASE("a huge call is checked on a small one") {
  const DeviceInfo device{.backend = Backend::hip, .arch = "gfx942", .sm_count = 304};
  const std::int64_t k = GENERATE(28672, 28673);
  for (const Family& family : bundled_families()) {
    INFO(family.name);
    // A family reads only the fields that it has.
    const Call call = family.call_for(Product{.m = 30000, .n = 50257, .k = k, .groups = 64});
    const Call probe = probe_call(*family.operation, family.best_estimate(call, device), call);
    CHECK(probe.m < 512);
    CHECK(probe.groups * probe.n < 4096);
    CHECK(probe.lda % 16 == call.lda % 16);
  }
}

TEST_CASE("the self-check passes on a GPU, but does not start under graph capture", "[gpu][portable]") {
  if (gpu_harness() == nullptr) SKIP_TEST("there is no GPU");
  Device& device = gpu_harness()->device();
  const Family& family = family_named(kGemmA16W16);
  const Call call = dense_call({.m = 4000, .n = 50257, .k = 4095});
  const Config config = family.best_estimate(call, device.info());
  const std::shared_ptr<void> stream = device.create_stream();
  const Buffer memory = device.allocate(16);
  SelfCheck check(device);
  const auto step = [&] {
    check.require(family, config, call, stream.get());
    device.fill(memory.get(), 0, 16, stream.get());
  };
  CHECK_THROWS_WITH(device.record(stream.get(), step), mentions("before capturing"));
  CHECK_NOTHROW(step());
  CHECK_NOTHROW(device.record(stream.get(), step));
}

}  // namespace tilesweep
