#include <cmath>
#include <cstring>
#include <functional>
#include <numeric>
#include <random>
#include <set>

#include "families/quant/quant.h"
#include "harness/testbed.h"
#include "helpers/gpu.h"
#include "helpers/products.h"
#include "helpers/testing.h"

using namespace tilesweep;

namespace {

Harness& cpu_harness() {
  static const std::unique_ptr<Device> device = open_device("cpu");
  static Harness harness(*device);
  return harness;
}

float element_at(const void* data, DType dtype, std::int64_t index) {
  switch (dtype) {
    case DType::bf16:
      return to_float(static_cast<const Bf16*>(data)[index]);
    case DType::fp16:
      return to_float(static_cast<const Fp16*>(data)[index]);
    case DType::fp8:
      return to_float(static_cast<const Fp8*>(data)[index]);
    default:
      return static_cast<const float*>(data)[index];
  }
}

void set_element(void* data, DType dtype, std::int64_t index, float value) {
  if (dtype == DType::bf16) static_cast<Bf16*>(data)[index] = from_float<Bf16>(value);
  if (dtype == DType::fp16) static_cast<Fp16*>(data)[index] = from_float<Fp16>(value);
  if (dtype == DType::fp32) static_cast<float*>(data)[index] = value;
  if (dtype == DType::fp8) static_cast<Fp8*>(data)[index] = from_float<Fp8>(value);
  if (dtype == DType::int8) static_cast<i8*>(data)[index] = from_float<i8>(value);
}

// A GEMM in double precision, written from the definition, into which a test can inject faults.
struct HostGemm : Plan {
  HostGemm(GemmFormat format_in, Call call_in) : format(format_in), call(call_in) {}

  double scale(const Operands& in, std::int64_t group, std::int64_t m, std::int64_t n, std::int64_t k) const {
    const std::int64_t blocks = ceil_div(call.k, 128);
    if (!format.scale) return 1;
    if (format.row_scaled()) {
      return double{in.a_scale[call.a_scale_per_row ? m : 0]} *
             in.w_scale[call.w_scale_per_row ? group * call.n + n : group];
    }
    return double{in.a_scale[m * blocks + k / 128]} *
           in.w_scale[(group * ceil_div(call.n, 128) + n / 128) * blocks + k / 128];
  }

  // As an FP8 tensor core adds: the term is cut to the sum's leading 14 bits.
  static double truncated(double term, double sum) {
    if (sum == 0) return term;
    const double step = std::ldexp(1.0, std::ilogb(sum) - 13);
    return std::trunc(term / step) * step;
  }

  double dot(const Operands& in, std::int64_t group, std::int64_t m, std::int64_t n) const {
    const DType input = format.input_dtype(call);
    double total = call.bias ? element_at(in.bias, call.dtype, group * call.n + n) : 0;
    double partial = 0;
    for (std::int64_t k = 0; k < call.k; ++k) {
      double term = element_at(in.a, input, m * call.lda + k);
      term *= element_at(in.w, input, (group * call.n + n) * call.ldw + k);
      if (k != dropped_k) partial += input == DType::fp8 ? truncated(term, partial) : term;
      if ((k + 1) % promote_every == 0 || k + 1 == call.k) {
        total += std::exchange(partial, 0) * scale(in, group, m, n, k);
      }
    }
    return total;
  }

  void launch(const Operands& in, Stream) const override {
    for (std::int64_t group = 0, m = 0; group < call.groups; ++group) {
      for (; m < (format.grouped ? in.offsets[group] : call.m); ++m) {
        for (std::int64_t n = 0; n < call.n; ++n) {
          const std::int64_t index = m * call.ldd + n;
          if (index != unwritten)
            set_element(in.d, call.dtype, index, static_cast<float>(dot(in, group, m, n)));
        }
      }
    }
    afterwards(in);
  }

  GemmFormat format;
  Call call;
  std::int64_t dropped_k = -1;
  std::int64_t unwritten = -1;
  std::int64_t promote_every = 128;
  std::function<void(const Operands&)> afterwards = [](const Operands&) {};
};

struct HostQuantizer : Plan {
  explicit HostQuantizer(Call call_in) : call(call_in) {}

  void launch(const Operands& in, Stream) const override {
    const std::int64_t width = call.group_size == 128 ? 128 : call.k;
    float* scale = in.d_scale;
    for (std::int64_t m = 0; m < call.m; ++m) {
      for (std::int64_t begin = 0; begin < call.k; begin += width, ++scale) {
        const std::int64_t end = std::min(begin + width, call.k);
        const auto x = [&](std::int64_t k) { return element_at(in.a, call.dtype, m * call.lda + k); };
        float peak = 0;
        for (std::int64_t k = begin; k < std::min(end, call.k - ignored); ++k)
          peak = std::max(peak, std::abs(x(k)));
        *scale = peak == 0 ? 1 : peak / (call.quantized == DType::int8 ? 127.0F : 448.0F);
        for (std::int64_t k = begin; k < end; ++k) {
          set_element(in.d, call.quantized, m * call.ldd + k, x(k) * (1 / *scale));
        }
      }
    }
  }

  Call call;
  std::int64_t ignored = 0;
};

Call gemm_call(std::int64_t m, std::int64_t n, std::int64_t k, DType dtype = DType::bf16) {
  return dense_call({.dtype = dtype, .m = m, .n = n, .k = k});
}

std::string log_of(const std::optional<Mismatch>& mismatch) { return mismatch ? mismatch->log : "right"; }

}  // namespace

TEST_CASE("a right GEMM passes, and one that drops any K element fails, for every kind of call") {
  std::mt19937 random(1);
  const auto pick = [&](int low, int high) { return std::uniform_int_distribution(low, high)(random); };
  for (int trial = 0; trial < 60; ++trial) {
    GemmFormat format = std::array{GemmFormat{}, kRowScaledFp8, kBlockScaledFp8}.at(trial % 3);
    format.grouped = pick(0, 2) == 0;
    Call call = gemm_call(pick(1, 6), trial % 10 == 2 ? 131 : pick(1, 9), pick(1, trial % 4 == 0 ? 9 : 700),
                          static_cast<DType>(pick(0, trial % 3 == 0 ? 2 : 1)));
    call.groups = format.grouped ? pick(1, 5) : 1;
    for (std::int64_t* stride : {&call.lda, &call.ldw, &call.ldd}) *stride += pick(0, 3);
    for (bool* flag : {&call.bias, &call.a_scale_per_row, &call.w_scale_per_row, &call.inputs_aligned,
                       &call.output_aligned}) {
      *flag = pick(0, 1) == 1;
    }
    INFO("trial " << trial);
    Testbed testbed(cpu_harness(), product_in(format), call);
    HostGemm gemm(format, call);
    CHECK(log_of(testbed.verify(gemm)) == "right");
    CHECK(log_of(testbed.verify(gemm, DataSet::vendor)) == "right");
    gemm.dropped_k = pick(0, static_cast<int>(call.k) - 1);
    CHECK_THAT(log_of(testbed.verify(gemm, DataSet::exact)), mentions("on exact data, D[0, 0] is"));
  }
}

TEST_CASE("one dropped term shows in bf16 at a huge K") {
  const GemmFormat format = GENERATE(GemmFormat{}, kBlockScaledFp8);
  const Call call = gemm_call(1, 2, 300'001, GENERATE(DType::bf16, DType::fp16));
  Testbed testbed(cpu_harness(), product_in(format), call);
  HostGemm gemm(format, call);
  CHECK(log_of(testbed.verify(gemm, DataSet::exact)) == "right");
  CHECK(log_of(testbed.verify(gemm, DataSet::positive)) == "right");
  gemm.dropped_k = call.k - 1;
  CHECK_THAT(log_of(testbed.verify(gemm, DataSet::exact)), mentions("2 of 2 elements are wrong"));
}

TEST_CASE("FP8 accumulators that are never promoted fail on all-positive data") {
  const GemmFormat format = kRowScaledFp8;
  const Call call = gemm_call(2, 4, 4096);
  Testbed testbed(cpu_harness(), product_in(format), call);
  HostGemm gemm(format, call);
  CHECK(log_of(testbed.verify(gemm)) == "right");
  gemm.promote_every = call.k;
  CHECK_THAT(log_of(testbed.verify(gemm)), mentions("on all-positive data"));
}

TEST_CASE("an earlier output does not hide an unwritten element") {
  const Call call = gemm_call(3, 5, 7);
  Testbed testbed(cpu_harness(), product_in(), call);
  HostGemm gemm({}, call);
  CHECK(log_of(testbed.verify(gemm, DataSet::exact)) == "right");
  gemm.unwritten = 13;
  CHECK_THAT(log_of(testbed.verify(gemm, DataSet::exact)), mentions("D[2, 3] is unwritten"));
}

TEST_CASE("writes to the guards, to row padding and past the last group are caught") {
  const GemmFormat grouped{.grouped = true};
  Call call = gemm_call(4, 5, 7);
  call.ldd = 6;
  call.groups = 2;
  Testbed testbed(cpu_harness(), product_in(grouped), call, {0, 3});
  HostGemm gemm(grouped, call);
  CHECK(log_of(testbed.verify(gemm)) == "right");
  const int index = GENERATE(-1, 5, 18, 24, 2000);
  gemm.afterwards = [&](const Operands& in) { set_element(in.d, call.dtype, index, 0); };
  const auto mismatch = testbed.verify(gemm);
  REQUIRE(mismatch);
  CHECK(mismatch->stray_write);
}

TEST_CASE("a last bit that changes between launches is caught") {
  const Call call = gemm_call(3, 5, 64, DType::fp32);
  Testbed testbed(cpu_harness(), product_in(), call);
  HostGemm gemm({}, call);
  int launches = 0;
  gemm.afterwards = [&](const Operands& in) { static_cast<u32*>(in.d)[4] ^= ++launches == 3 ? 1 : 0; };
  CHECK_THAT(log_of(testbed.verify(gemm)), mentions("differs from one launch to the next"));
}

TEST_CASE("quantisation is compared exactly") {
  Call call{.m = 9, .k = 261, .lda = 261, .ldd = 261, .dtype = GENERATE(DType::bf16, DType::fp32)};
  call.group_size = GENERATE(0, 128);
  call.quantized = GENERATE(DType::fp8, DType::int8);
  call.lda += 3;
  call.ldd += 1;
  Testbed testbed(cpu_harness(), *quant_rowwise_family().operation, call);
  HostQuantizer quantizer(call);
  CHECK(log_of(testbed.verify(quantizer)) == "right");
  quantizer.ignored = 1;
  CHECK(testbed.verify(quantizer, DataSet::exact));
}

TEST_CASE("timing rotates the weights and their scales, and tells a slow plan from a quick one") {
  const GemmFormat format = kRowScaledFp8;
  const Call call = gemm_call(1, 16, 256);
  Testbed testbed(cpu_harness(), product_in(format), call);
  HostGemm slow(format, call);
  const HostGemm quick(format, gemm_call(1, 1, 1));
  std::set<const void*> seen;
  slow.afterwards = [&](const Operands& in) { seen.insert({in.w, in.w_scale}); };
  CHECK(testbed.screen(slow, 4).samples == 4);
  CHECK(seen.size() == 2 * 5);
  const std::vector<Timing> timings = testbed.time_in_turn({&slow, &quick}, 0.01);
  CHECK(timings[0].samples >= 5);
  CHECK(timings[0].us > 10 * timings[1].us);
}

TEST_CASE("samples are summarised by their median and interquartile range") {
  const Timing timing = summarize_samples({100, 9, 11, 10, 8});
  CHECK(timing.us == 10);
  CHECK(timing.spread == Approx(0.2));
}

TEST_CASE("uneven routing places every row and leaves some groups empty") {
  const std::vector<std::int32_t> ends = uneven_routing(32 * 128, 32);
  CHECK(std::ranges::is_sorted(ends));
  CHECK(ends.back() == 32 * 128);
  CHECK(ends[2] == ends[1]);
  CHECK(uneven_routing(5, 1) == std::vector<std::int32_t>{5});
}

TEST_CASE("a token goes to different experts, and timing uses the experts in turn") {
  const std::vector<std::int32_t> one = top_k_routing(8, 128, 8);
  CHECK(groups_in_use(one) == 8);
  const std::vector<std::int32_t> all = disjoint_routings(one);
  REQUIRE(all.size() == 16 * 128);
  std::vector<int> uses(128);
  for (std::size_t i = 0; i < all.size(); ++i) uses[i % 128] += all[i] - (i % 128 == 0 ? 0 : all[i - 1]);
  CHECK(uses == std::vector(128, 1));

  CHECK(groups_in_use(top_k_routing(16 * 8, 128, 8)) == Approx(78).margin(8));
  const Call call{.m = 512 * 8, .groups = 128, .activation = Activation::silu, .top_k = 8};
  const std::vector<std::int32_t> ends = routing_for(call);
  CHECK(disjoint_routings(ends) == ends);
  std::vector<std::int32_t> sizes(ends.size());
  std::adjacent_difference(ends.begin(), ends.end(), sizes.begin());
  CHECK((ends.back() == call.m && std::ranges::max(sizes) > 2 * 32));
  const std::vector<std::int32_t> rows = gathered_rows(call, ends);
  CHECK((std::ssize(rows) == call.m && std::ranges::min(rows) == 0 && std::ranges::max(rows) == 511));
}

TEST_CASE("the harness compiles for GPUs") {
  const auto [backend, arch] = GENERATE(std::pair(Backend::cuda, "sm90"), std::pair(Backend::hip, "gfx942"));
  const std::unique_ptr<Compiler> compiler = gpu_compiler(backend, arch);
  if (!compiler) SKIP_TEST(fmt::format("there is no compiler for {}", arch));
  std::set<std::string> compiled;
  for (const Family& family : bundled_families()) {
    for (const Program& program : harness_programs(*family.operation)) {
      if (compiled.insert(program.text).second) CHECK_FALSE(compiler->compile(program).empty());
    }
  }
}

TEST_CASE("a step of the clock in the middle round does not reorder the plans") {
  // The second plan is 2% quicker. The clock falls by a tenth between the two plans' third turns.
  std::vector<std::vector<double>> samples{{100, 100, 100, 110, 110}, {98, 98, 107.8, 107.8, 107.8}};
  REQUIRE(summarize_samples(samples[1]).us > summarize_samples(samples[0]).us);
  cancel_round_effects(samples);
  CHECK(summarize_samples(samples[1]).us / summarize_samples(samples[0]).us == Approx(0.98));
}
