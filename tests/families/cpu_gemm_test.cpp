#include <algorithm>
#include <cmath>
#include <map>
#include <random>

#include "families/cpu/cost.h"
#include "families/family.h"
#include "helpers/products.h"
#include "helpers/testing.h"
#include "kernels/common/element.h"
#include "support/arithmetic.h"

namespace tilesweep {
namespace {

constexpr float kUntouched = -96;

Device& host_device() {
  static const std::unique_ptr<Device> device = open_device("cpu");
  return *device;
}

std::shared_ptr<const Function> load_on_host(const Config& config, const Call& call) {
  const Program program = *config.program(call);
  return host_device().load(open_compiler(Backend::cpu, "cpu")->compile(program), program.entry);
}

// Small integers and power-of-two scales make every sum exact, so D must equal the rounded reference.
template <typename Input, typename Output>
class ExactCpuGemm {
 public:
  ExactCpuGemm(const GemmFormat& format, const Call& call, std::mt19937& random)
      : format_(format), call_(call), k_blocks_(ceil_div(call.k, kScaleBlock)) {
    const auto integer = [&] { return static_cast<float>(random() % 7) - 3; };
    const auto scale = [&] { return std::ldexp(1.0F, -static_cast<int>(random() % 3)); };
    std::generate_n(std::back_inserter(a_), call.m * call.lda, [&] { return from_float<Input>(integer()); });
    std::generate_n(std::back_inserter(w_), call.groups * call.n * call.ldw,
                    [&] { return from_float<Input>(integer()); });
    std::generate_n(std::back_inserter(bias_), call.n, [&] { return from_float<Output>(integer()); });
    std::generate_n(std::back_inserter(a_scale_), call.m * k_blocks_, scale);
    std::generate_n(std::back_inserter(w_scale_), call.groups * call.n * k_blocks_, scale);
    // Some groups are empty, and some rows lie past the last group.
    std::generate_n(std::back_inserter(ends_), call.groups,
                    [&] { return format.grouped ? random() % (call.m + 1) : call.m; });
    if (call.groups > 2) ends_[1] = ends_[0];
    std::ranges::sort(ends_);
  }

  std::int64_t wrong_elements(const Plan& plan) const {
    std::vector<Output> d((call_.m + 1) * call_.ldd, from_float<Output>(kUntouched));
    plan.launch({.a = a_.data(),
                 .w = w_.data(),
                 .d = d.data(),
                 .bias = bias_.data(),
                 .a_scale = a_scale_.data(),
                 .w_scale = w_scale_.data(),
                 .offsets = ends_.data()},
                nullptr);
    std::int64_t wrong = 0;
    for (std::int64_t i = 0; i < std::ssize(d); ++i) {
      const auto expected = static_cast<float>(reference(i / call_.ldd, i % call_.ldd));
      if (to_float(d[i]) != to_float(from_float<Output>(expected))) ++wrong;
    }
    return wrong;
  }

 private:
  double reference(std::int64_t row, std::int64_t column) const {
    const std::int64_t group = std::ranges::upper_bound(ends_, row) - ends_.begin();
    if (group == call_.groups || column >= call_.n) return kUntouched;
    const Input* a = &a_[row * call_.lda];
    const Input* w = &w_[(group * call_.n + column) * call_.ldw];
    const std::int64_t scale_row = group * ceil_div(call_.n, kScaleBlock) + column / kScaleBlock;
    double sum = 0;
    for (std::int64_t k = 0; k < call_.k; ++k) {
      double term = double{to_float(a[k])} * to_float(w[k]);
      if (format_.block_scaled()) {
        term *=
            a_scale_[row * k_blocks_ + k / kScaleBlock] * w_scale_[scale_row * k_blocks_ + k / kScaleBlock];
      }
      sum += term;
    }
    if (format_.row_scaled()) {
      sum *= a_scale_[call_.a_scale_per_row ? row : 0] * w_scale_[call_.w_scale_per_row ? column : 0];
    }
    return call_.bias ? sum + to_float(bias_[column]) : sum;
  }

  GemmFormat format_;
  Call call_;
  std::int64_t k_blocks_;
  std::vector<Input> a_, w_;
  std::vector<Output> bias_;
  std::vector<float> a_scale_, w_scale_;
  std::vector<std::int32_t> ends_;
};

template <typename Input, typename Output>
void check_cpu_config(std::string_view name, const Values& values) {
  const Family& family = family_named(name);
  const Config config{family.spaces_for("cpu").front(), values};
  const DType dtype = std::is_same_v<Output, Fp16> ? DType::fp16 : DType::bf16;
  std::map<bool, std::shared_ptr<const Function>> with_bias;
  std::mt19937 random(7);
  const auto up_to = [&](std::int64_t most) { return static_cast<std::int64_t>(random() % most) + 1; };
  const std::vector<std::array<std::int64_t, 3>> shapes{
      {1, 1, 1}, {5, 7, 9}, {13, 25, 24}, {3, 131, 256}, {14, 29, 257}, {197, 199, 33}, {2, 5, 2100}};
  for (const auto& [m, n, k] : shapes) {
    const Call call{.m = m,
                    .n = n,
                    .k = k,
                    .groups = format_of(family).grouped ? up_to(5) : 1,
                    .lda = k + up_to(3) - 1,
                    .ldw = k + up_to(3) - 1,
                    .ldd = n + up_to(3) - 1,
                    .dtype = dtype,
                    .bias = !format_of(family).grouped && up_to(2) == 1,
                    .a_scale_per_row = up_to(2) == 1,
                    .w_scale_per_row = up_to(2) == 1};
    CAPTURE(name, config.text(), m, n, k);
    const ExactCpuGemm<Input, Output> gemm(format_of(family), call, random);
    std::shared_ptr<const Function>& function = with_bias[call.bias];
    if (!function) function = load_on_host(config, call);
    CHECK(gemm.wrong_elements(*config.kernel().plan(values, call, host_device(), function)) == 0);
  }
}

TEST_CASE("the CPU kernel matches a double-precision reference in every family") {
  check_cpu_config<Bf16, Bf16>(kGemmA16W16, {12, 24, 256, 3, 4});
  check_cpu_config<Fp16, Fp16>(kGemmA16W16, {192, 192, 1024, 4, 6});
  check_cpu_config<Fp8, Bf16>(kGemmA8W8, {48, 96, 512, 1, 6});
  check_cpu_config<Fp8, Fp16>(kGemmA8W8Blockscale, {12, 96, 256, 2, 4});
  check_cpu_config<Bf16, Bf16>(kGroupedGemmA16W16, {12, 24, 512, 2, 6});
  check_cpu_config<Fp8, Bf16>(kGroupedGemmA8W8Blockscale, {48, 24, 512, 3, 4});
}

TEST_CASE("threads do not change the CPU kernel's result") {
  const Family& family = family_named(kGemmA16W16);
  const Call call = dense_call({.m = 150, .n = 500, .k = 700});
  const Config config{family.spaces_for("cpu").front(), {48, 24, 256, 3, 4}};
  REQUIRE(cpu::schedule({48, 24, 256, 3, 4}, call, 2).threads == 2);
  std::mt19937 random(8);
  std::normal_distribution<float> normal;
  std::vector<Bf16> input(call.n * call.k);
  std::ranges::generate(input, [&] { return from_float<Bf16>(normal(random)); });
  const auto function = load_on_host(config, call);

  std::vector<u16> together(call.m * call.n);
  config.kernel()
      .plan(config.values, call, host_device(), function)
      ->launch({.a = input.data(), .w = input.data(), .d = together.data()}, nullptr);
  Call one_row = call;
  one_row.m = 1;
  const auto plan = config.kernel().plan(config.values, one_row, host_device(), function);
  std::vector<u16> apart(together.size());
  for (std::int64_t row = 0; row < call.m; ++row) {
    plan->launch({.a = &input[row * call.k], .w = input.data(), .d = &apart[row * call.n]}, nullptr);
  }
  CHECK(std::ranges::equal(together, apart));
}

TEST_CASE("every shape has CPU candidates, and they and the defaults are legal") {
  const Family& family = family_named(kGemmA16W16);
  std::mt19937 random(9);
  const auto extent = [&] {
    return std::int64_t{1} + static_cast<std::int64_t>(random() % (1U << (random() % 31)));
  };
  for (int i = 0; i < 30; ++i) {
    const Call call = dense_call({.m = extent(), .n = extent(), .k = extent()});
    for (const Config& config :
         {family.best_estimate(call, host_device().info()), family.default_config(call.m, "cpu")}) {
      CHECK(std::holds_alternative<Config>(family.parse(config.to_json(), "cpu")));
      CHECK(config.space->estimate_us(config.values, call, host_device().info()) > 0);
    }
  }
}

}  // namespace
}  // namespace tilesweep
