// QUANT_ROWWISE against its definition, bit for bit, on the CPU and on the first GPU.
#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <future>
#include <map>
#include <random>
#include <set>

#include "families/family.h"
#include "families/quant/quant.h"
#include "helpers/gpu.h"
#include "kernels/common/element.h"

namespace tilesweep {
namespace {

using QuantBytes = std::vector<std::uint8_t>;
constexpr std::uint8_t kUnwritten = 0xCD;
constexpr std::int64_t kQuantGuard = 64;

// The output format, as a table of the magnitudes of its codes. It shares no rounding code with the kernels.
class QuantFormat {
 public:
  QuantFormat(DType dtype, std::string_view arch) : int8_(dtype == DType::int8), fnuz_(arch == "gfx942") {
    const int bias = fnuz_ ? 8 : 7;
    for (int code = 0; code < (fnuz_ ? 128 : 127); ++code) {
      magnitudes_.push_back(std::ldexp(code < 8 ? code : 8 + code % 8, std::max(code / 8, 1) - bias - 3));
    }
  }

  float largest() const { return int8_ ? 127.0F : static_cast<float>(magnitudes_.back()); }

  std::uint8_t code_of(float value) const {
    if (int8_)
      return std::isnan(value) ? 0 : static_cast<int>(std::nearbyint(std::clamp(value, -128.0F, 127.0F)));
    if (std::isnan(value)) return fnuz_ ? 0x80 : 0x7f;
    const double magnitude = std::min(std::fabs(value), largest());
    auto code = std::ranges::lower_bound(magnitudes_, magnitude) - magnitudes_.begin();
    if (code > 0) {
      const double middle = (magnitudes_[code - 1] + magnitudes_[code]) / 2;
      if (magnitude < middle || (magnitude == middle && code % 2 == 1)) --code;
    }
    return code | (std::signbit(value) && !(fnuz_ && code == 0) ? 0x80 : 0);
  }

 private:
  bool int8_;
  bool fnuz_;
  std::vector<double> magnitudes_;
};

// Rows of input and what they must give. Rows are of eight kinds in turn, from plain to awkward.
struct QuantSample {
  QuantBytes x;
  QuantBytes q;
  std::vector<float> scales;

  QuantSample(const Call& call, std::int64_t rows, const QuantFormat& format)
      : x(rows * call.lda * dtype_bits(call.dtype) / 8, 0x7a),
        q(rows * call.ldd, kUnwritten) {  // The input's padding holds huge values, so reading it shows.
    std::mt19937 random(call.k);
    std::vector<float> values(call.k);
    const std::int64_t width = call.group_size == 0 ? call.k : call.group_size;
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t i = 0; i < call.k; ++i) {
        values[i] = store(call.dtype, row * call.lda + i, draw(row % 8, i + 1 == call.k, format, random));
      }
      for (std::int64_t start = 0; start < call.k; start += width) {
        const std::int64_t end = std::min(call.k, start + width);
        float amax = 0;
        for (std::int64_t i = start; i < end; ++i)
          amax = std::isfinite(values[i]) ? std::max(amax, std::fabs(values[i])) : amax;
        const float factor =
            1 / scales.emplace_back(amax == 0 ? 1 : std::max(amax / format.largest(), FLT_MIN));
        for (std::int64_t i = start; i < end; ++i) q[row * call.ldd + i] = format.code_of(values[i] * factor);
      }
    }
  }

 private:
  static float draw(std::int64_t kind, bool last, const QuantFormat& format, std::mt19937& random) {
    const float plain = std::uniform_real_distribution<float>(-1, 1)(random);
    const std::array special{INFINITY, -INFINITY, NAN, 0.0F};
    switch (kind) {
      case 1:
        return 0;
      case 2:
        return last ? -50 : plain;
      case 3:
        return random() % 4 == 0 ? special.at(random() % 4) : plain;
      case 4:
        return special.at(random() % 4);
      case 5:
        return plain * 1e-38F;  // The scale's floor.
      case 6:
        return last ? format.largest() : std::round(plain * 200) / 2;  // A scale of 1, and many ties.
      case 7:
        return std::ldexp(plain, static_cast<int>(random() % 160) - 32);
      default:
        return plain;
    }
  }

  template <typename Element>
  float store_as(std::int64_t index, float value) {
    const Element element = from_float<Element>(value);
    std::memcpy(&x[index * sizeof element], &element, sizeof element);
    return to_float(element);
  }

  // Returns the value as it was stored.
  float store(DType dtype, std::int64_t index, float value) {
    if (dtype == DType::fp32) return store_as<float>(index, value);
    return dtype == DType::bf16 ? store_as<Bf16>(index, value) : store_as<Fp16>(index, value);
  }
};

class QuantRig {
 public:
  explicit QuantRig(Device& device)
      : device_(&device), compiler_(open_compiler(device_->info().backend, device_->info().arch)) {}

  // Runs up to `count` of the candidates for each call, spread over their range. A matrix of more than
  // kPeriod rows repeats its first ones, and is checked at both ends and in the middle.
  void check(const std::vector<Call>& calls, std::size_t count) {
    std::vector<std::vector<Config>> configs;
    for (const Call& call : calls) {
      const std::vector<Config> all = family_named(kQuantRowwise).candidates(call, device_->info());
      const std::size_t taken = std::min(count, all.size());
      configs.emplace_back();
      for (std::size_t i = 0; i < taken; ++i) {
        const Config& config =
            configs.back().emplace_back(all[(i * all.size() + configs.size() % all.size()) / taken]);
        binary_of(*config.program(call));
      }
    }
    for (std::size_t i = 0; i < calls.size(); ++i) check_call(calls[i], configs[i]);
  }

 private:
  static constexpr std::int64_t kPeriod = 1009;

  // The first request for a program starts its compile, in parallel with the others.
  const std::shared_future<std::string>& binary_of(const Program& program) {
    std::shared_future<std::string>& binary = binaries_[program.text];
    if (!binary.valid())
      binary = std::async(std::launch::async, [this, program] { return compiler_->compile(program); });
    return binary;
  }

  QuantBytes download(const std::byte* source, std::size_t bytes) {
    QuantBytes host(bytes);
    device_->copy(host.data(), source, bytes, nullptr);
    return host;
  }

  void check_call(const Call& call, const std::vector<Config>& configs) {
    CAPTURE(call.m, call.group_size, call.k, call.lda, call.ldd, call.inputs_aligned, dtype_name(call.dtype),
            dtype_name(call.quantized));
    const std::int64_t period = std::min(call.m, kPeriod);
    const QuantSample sample(call, period, QuantFormat(call.quantized, device_->info().arch));
    const std::int64_t row_scales = std::ssize(sample.scales) / period;
    const std::int64_t x_bytes = call.m * call.lda * dtype_bits(call.dtype) / 8;
    const std::int64_t q_bytes = call.m * call.ldd;
    const std::int64_t scale_bytes = call.m * row_scales * 4;
    const Buffer x_buffer = device_->allocate(x_bytes + kQuantGuard);
    const Buffer q_buffer = device_->allocate(q_bytes + 3 * kQuantGuard);
    const Buffer scale_buffer = device_->allocate(scale_bytes + kQuantGuard);
    std::byte* x = x_buffer.get() + (call.inputs_aligned ? 0 : dtype_bits(call.dtype) / 8);
    std::byte* q = q_buffer.get() + kQuantGuard + (call.output_aligned ? 0 : 1);
    device_->copy(x, sample.x.data(), sample.x.size(), nullptr);
    for (auto filled = std::ssize(sample.x); filled < x_bytes; filled *= 2) {
      device_->copy(x + filled, x, std::min(filled, x_bytes - filled), nullptr);
    }

    for (const Config& config : configs) {
      CAPTURE(config.text());
      device_->fill(q_buffer.get(), kUnwritten, q_bytes + 3 * kQuantGuard, nullptr);
      device_->fill(scale_buffer.get(), kUnwritten, scale_bytes + kQuantGuard, nullptr);
      const Program program = *config.program(call);
      const auto plan = config.kernel().plan(config.values, call, *device_,
                                             device_->load(binary_of(program).get(), program.entry));
      plan->launch({.a = x, .d = q, .d_scale = reinterpret_cast<float*>(scale_buffer.get())}, nullptr);

      const std::int64_t last = (call.m - 1) / period;
      for (const std::int64_t repeat :
           std::set<std::int64_t>{0, last / 2, std::max<std::int64_t>(last - 1, 0), last}) {
        const std::int64_t top = repeat * period;
        const std::int64_t rows = std::min(period, call.m - top);
        const QuantBytes scales = download(scale_buffer.get() + top * row_scales * 4, rows * row_scales * 4);
        REQUIRE(std::memcmp(scales.data(), sample.scales.data(), scales.size()) == 0);
        const QuantBytes codes = download(q + top * call.ldd, rows * call.ldd);
        const auto first_difference = std::ranges::mismatch(codes, sample.q).in1 - codes.begin();
        CAPTURE(top, first_difference / call.ldd, first_difference % call.ldd);
        REQUIRE(first_difference == std::ssize(codes));
      }
      for (const std::byte* guard : {q - kQuantGuard, q + q_bytes, scale_buffer.get() + scale_bytes}) {
        REQUIRE(download(guard, kQuantGuard) == QuantBytes(kQuantGuard, kUnwritten));
      }
    }
  }

  Device* device_;
  std::unique_ptr<Compiler> compiler_;
  std::map<std::string, std::shared_future<std::string>> binaries_;
};

Call quant_call(std::int64_t m, int group_size, std::int64_t k, DType input = DType::bf16,
                DType output = DType::fp8) {
  return {.m = m, .k = k, .lda = k, .ldd = k, .dtype = input, .quantized = output, .group_size = group_size};
}

std::vector<Call> calls_of_each_type() {
  std::vector<Call> calls;
  for (const DType input : {DType::bf16, DType::fp16, DType::fp32}) {
    for (const DType output : {DType::fp8, DType::int8}) {
      calls.push_back(quant_call(16, 0, 7168, input, output));
      calls.push_back(quant_call(17, 128, 1001, input, output));
    }
  }
  return calls;
}

std::vector<Call> calls_of_each_layout() {
  std::vector<Call> calls;
  for (const std::int64_t k : {1, 8, 127, 128, 520, 4099, 40'000, 33'001})
    calls.push_back(quant_call(9, 0, k));
  for (const std::int64_t k : {64, 136, 2880, 7168}) calls.push_back(quant_call(37, 128, k));
  calls.push_back(quant_call(1, 0, 128));
  for (const std::int64_t padding : {8, 3}) {
    Call& strided = calls.emplace_back(quant_call(11, 0, 520));
    strided.lda += padding;
    strided.ldd += 3 * padding;
  }
  calls.emplace_back(quant_call(11, 0, 520)).inputs_aligned = false;
  calls.emplace_back(quant_call(11, 0, 520)).output_aligned = false;
  return calls;
}

TEST_CASE("quantisation on the CPU", "[quant]") {
  const std::unique_ptr<Device> cpu = open_device("cpu");
  QuantRig rig(*cpu);
  rig.check(calls_of_each_layout(), 1);
  rig.check(calls_of_each_type(), 1);
  rig.check({quant_call(70'001, 0, 16)}, 4);
}

TEST_CASE("quantisation on a GPU", "[quant][gpu]") {
  if (gpu_harness() == nullptr) SKIP_TEST("there is no GPU");
  QuantRig rig(gpu_harness()->device());
  SECTION("each type") { rig.check(calls_of_each_type(), 2); }
  SECTION("each layout") { rig.check(calls_of_each_layout(), 4); }
  SECTION("more rows than the grid has blocks") {
    rig.check({quant_call(10'000'000, 0, 128), quant_call(200'000, 0, 2056), quant_call(3'000'000, 128, 257)},
              6);
  }
  SECTION("more than 2^31 elements") {
    rig.check({quant_call(2'200'000, 0, 1024), quant_call(2'200'000, 128, 1001, DType::fp16, DType::int8)},
              2);
  }
}

}  // namespace
}  // namespace tilesweep
