// Epilogue steps that no family has, added to the kernels' unchanged source.
#include "helpers/products.h"
#include "kernels/common/element.h"
#include "kernels/emulated_gpu.h"

namespace tilesweep::portable {
namespace {

constexpr std::string_view kExtraSteps = R"(
struct Relu : Elementwise {
  template <int N, typename Unused>
  static TS_INLINE Values<N> apply(Values<N> values, const Unused&) {
    return generate<N>([&](int i) { return values.at[i] > 0 ? values.at[i] : 0.0f; });
  }
};

struct GatedRelu {
  static constexpr int kColumnsPerOutput = 2;
  template <int N, typename Unused>
  static TS_INLINE Values<N / 2> apply(Values<N> values, const Unused&) {
    return generate<N / 2>([&](int i) { return values.at[2 * i] > 0 ? values.at[2 * i] * values.at[2 * i + 1] : 0.0f; });
  }
};
)";

// Puts `last_steps` in place of a bf16 program's store step.
Program ending_with(Program program, std::string_view last_steps) {
  constexpr std::string_view kStore = "epilogue::StoreAs<Bf16>";
  program.text.replace(program.text.find(kStore), kStore.size(), last_steps);
  program.text.insert(program.text.find("}  // namespace tilesweep::epilogue"), kExtraSteps);
  return program;
}

constexpr std::string_view kGatedFp8 = "epilogue::GatedRelu, epilogue::StoreAs<Fp8>";

// Row-scaled FP8 with bias. Small integers and power-of-two scales make every value exact until it is
// rounded.
class GatedProblem {
 public:
  GatedProblem(std::int64_t n, std::int64_t ldd)
      : call{.m = 21, .n = n, .k = 48, .lda = 48, .ldw = 48, .ldd = ldd, .bias = true} {
    std::mt19937 random(n);
    const auto integer = [&] { return static_cast<float>(random() % 5) - 2; };
    const auto scale = [&] { return 1.0F / static_cast<float>(1 << random() % 3); };
    for (int i = 0; i < call.m * call.k; ++i) a_.push_back(from_float<Fp8>(integer()));
    for (int i = 0; i < n * call.k; ++i) w_.push_back(from_float<Fp8>(integer()));
    for (int i = 0; i < call.m; ++i) a_scale_.push_back(scale());
    for (int i = 0; i < n; ++i) w_scale_.push_back(scale());
    for (int i = 0; i < n; ++i) bias_.push_back(from_float<Bf16>(integer()));
  }

  std::vector<int> expected() const {
    std::vector<int> d(call.m * call.ldd, kUntouched);
    for (int row = 0; row < call.m; ++row) {
      for (int column = 0; column < call.n / 2; ++column) {
        const float gate = linear(row, column);
        d[row * call.ldd + column] =
            from_float<Fp8>(gate > 0 ? gate * linear(row, static_cast<int>(call.n / 2) + column) : 0).bits;
      }
    }
    return d;
  }

  std::vector<int> run(const Plan& plan) const {
    std::vector<u8> d(call.m * call.ldd, kUntouched);
    plan.launch({a_.data(), w_.data(), d.data(), bias_.data(), a_scale_.data(), w_scale_.data()}, nullptr);
    return {d.begin(), d.end()};
  }

  Call call;

 private:
  static constexpr u8 kUntouched = 0xff;

  float linear(int row, int column) const {
    float dot = 0;
    for (int k = 0; k < call.k; ++k)
      dot += to_float(a_[row * call.k + k]) * to_float(w_[column * call.k + k]);
    return dot * a_scale_[row] * w_scale_[column] + to_float(bias_[column]);
  }

  std::vector<Fp8> a_, w_;
  std::vector<float> a_scale_, w_scale_;
  std::vector<Bf16> bias_;
};

}  // namespace

TEST_CASE("a gated step with FP8 output is right in the CPU and portable kernels", "[emulated]") {
  // The portable kernel has vector stores for the first shape, and scalar ones for the second.
  const GatedProblem problem = GENERATE(GatedProblem(104, 56), GatedProblem(110, 57));
  const Family& family = family_named(kGemmA8W8);
  const std::unique_ptr<Device> device = open_device("cpu");
  Harness cpu(*device);

  const Config on_cpu = family.default_config(8, "cpu");
  const auto function = cpu.load(ending_with(*on_cpu.program(problem.call), kGatedFp8));
  CHECK(problem.run(*on_cpu.kernel().plan(on_cpu.values, problem.call, *device, function)) ==
        problem.expected());

  const KernelCase one{config_of(family, {.block_m = 16}), problem.call};
  const auto plan = emulated_plan(cpu, {"sm90", Backend::cuda, "nvidia.h", "__sm90__"}, format_of(family),
                                  one, ending_with(*one.config.program(one.call), kGatedFp8));
  CHECK(problem.run(*plan) == problem.expected());
}

TEST_CASE("the Hopper kernel compiles an elementwise step and refuses an output that it cannot store") {
  std::unique_ptr<Compiler> nvrtc;
  try {
    nvrtc = open_compiler(Backend::cuda, "sm90");
  } catch (const Error& error) {
    SKIP_TEST(error.what());
  }
  const Program plain =
      *family_named(kGemmA8W8).default_config(8, "sm90").program(GatedProblem(104, 56).call);
  CHECK_NOTHROW(nvrtc->compile(ending_with(plain, "epilogue::Relu, epilogue::StoreAs<Fp16>")));
  CHECK_THROWS_WITH(nvrtc->compile(ending_with(plain, kGatedFp8)), mentions("pairs of 16-bit elements"));
}

}  // namespace tilesweep::portable
