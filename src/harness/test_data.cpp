#include "harness/test_data.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace tilesweep {
namespace {

using harness::Pattern;

static_assert(harness::kScaleWidth == kScaleBlock);
static_assert(static_cast<int>(harness::Type::fp8) == static_cast<int>(DType::fp8) &&
              static_cast<int>(harness::Type::int8) == static_cast<int>(DType::int8));

// A NaN in each type, so that a kernel that uses what lies between or after the rows is wrong.
constexpr std::uint8_t kPaddingByte = 0xff;

// A power of two that keeps the sum of K positive terms within the range of fp16.
double positive_gain(std::int64_t k) {
  return 1.0 / static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(ceil_div(k, 1 << 16))));
}

double rounding_of(DType dtype) {
  return dtype == DType::bf16 ? 0x1p-8 : dtype == DType::fp16 ? 0x1p-11 : 0x1p-24;
}

// Lays the operands out in one buffer, fills them, and runs the reference.
class DataMaker {
 public:
  DataMaker(Harness& harness, const Operation& operation, const Call& call, DataSet set)
      : harness_(harness), operation_(operation), call_(call), set_(set), layout_(operation, call) {
    std::size_t bytes = layout_.a.room() + layout_.w.room() + layout_.bias.room() + 5 * kOperandAlignment +
                        padded_scales(layout_.a_scale).room() + padded_scales(layout_.w_scale).room();
    bytes += results().room() + 2 * layout_.d_scale.room();
    data_.memory = harness.borrow(bytes);
    next_ = data_.memory.get();
  }

  TestData quantization() {
    data_.inputs.a = input(layout_.a, pick(Pattern::peaks));
    data_.expected = zeros<float>(results());
    data_.expected_scales = zeros<float>(layout_.d_scale);
    const harness::FindPeaks peaks{layout_.a.at(data_.inputs.a), zeros<u32>(layout_.d_scale),
                                   call_.n == kScaleBlock ? 1 : 0};
    harness_.run(HarnessJob::find_peaks, peaks, layout_.a.cells());
    harness_.run(HarnessJob::quantize,
                 harness::Quantize{peaks, static_cast<harness::Type>(call_.quantized), data_.expected,
                                   data_.expected_scales},
                 layout_.a.cells());
    return data_;
  }

  TestData gemm(std::span<const std::int32_t> ends) {
    const bool scaled = operation_.scaling != Scaling::none;
    const double gain = set_ == DataSet::positive ? positive_gain(call_.k) : 1;
    // Terms cancel only if their scales are equal, so whole blocks mirror each other.
    const std::int64_t mirrored =
        operation_.scaling == Scaling::block ? call_.k / kScaleBlock * kScaleBlock : 0;
    data_.inputs.a = input(layout_.a, pick(Pattern::exact_a), mirrored, scaled ? 1 : gain);
    data_.inputs.w = input(layout_.w, pick(Pattern::exact_w), mirrored);
    data_.inputs.bias = input(layout_.bias, pick(Pattern::exact_w));
    data_.inputs.a_scale = scales(layout_.a_scale, mirrored / kScaleBlock, gain);
    data_.inputs.w_scale = scales(layout_.w_scale, mirrored / kScaleBlock, 1);
    data_.expected = zeros<float>(results());
    for (std::size_t group = 0; group < ends.size(); ++group) {
      const std::int64_t begin = group == 0 ? 0 : ends[group - 1];
      if (ends[group] > begin) multiply(static_cast<std::int64_t>(group), begin, ends[group] - begin);
    }
    return data_;
  }

 private:
  Extent results() const { return {layout_.d.rows, layout_.d.columns, layout_.d.columns}; }

  Pattern pick(Pattern exact) const {
    return set_ == DataSet::exact ? exact : set_ == DataSet::positive ? Pattern::positive : Pattern::centred;
  }

  std::byte* take(std::size_t bytes, std::uint8_t value) {
    harness_.device().fill(next_, value, bytes, harness_.stream());
    return std::exchange(next_, next_ + bytes);
  }

  template <typename T>
  T* zeros(const Extent& extent) {
    return reinterpret_cast<T*>(take(extent.room(), 0));
  }

  const void* input(const Extent& extent, Pattern pattern, std::int64_t mirrored = 0, double gain = 1) {
    if (extent.rows == 0) return nullptr;
    const std::byte* data = take(extent.room() + kOperandAlignment, kPaddingByte) + extent.skew();
    harness_.run(HarnessJob::fill,
                 harness::Fill{extent.at(data), pattern, ++seed_ + 16 * static_cast<unsigned>(set_),
                               static_cast<unsigned>(mirrored), static_cast<float>(gain)},
                 extent.cells());
    return data;
  }

  const float* scales(const Extent& extent, std::int64_t mirrored, double gain) {
    const bool equal = set_ == DataSet::vendor && operation_.scaling == Scaling::block;
    const Pattern pattern = set_ == DataSet::exact ? Pattern::exact_scales : Pattern::scales;
    return static_cast<const float*>(equal ? input(padded_scales(extent), Pattern::ones, 0, 0.75)
                                           : input(extent, pattern, mirrored, gain));
  }

  harness::Scales scales_from(const float* data, const Extent& extent, std::int64_t first, int shift) const {
    if (data == nullptr) return {};
    const std::int64_t stride = extent.rows == 1 ? 0 : extent.stride;
    return {data + first * stride, stride, shift, operation_.scaling == Scaling::block ? 1 : 0};
  }

  static harness::Matrix rows_of(Extent extent, const void* data, std::int64_t first, std::int64_t count) {
    const std::int64_t offset = first * extent.stride * dtype_bytes(extent.dtype);
    extent.rows = count;
    return extent.at(static_cast<const std::byte*>(data) + offset);
  }

  void multiply(std::int64_t group, std::int64_t first_row, std::int64_t rows) {
    using harness::kReferenceTile;
    const Operands& in = data_.inputs;
    const int w_shift = operation_.scaling == Scaling::block ? std::countr_zero(unsigned{kScaleBlock}) : 0;
    const std::int64_t tiles = ceil_div(rows, kReferenceTile) * ceil_div(call_.n, kReferenceTile);
    // K is cut into enough slices to fill the device several times over.
    const std::int64_t slices = ceil_div(8 * harness_.device().info().sm_count, tiles);
    harness::Reference job{.a = rows_of(layout_.a, in.a, first_row, rows),
                           .w = rows_of(layout_.w, in.w, group * call_.n, call_.n),
                           .bias = layout_.bias.at(in.bias),
                           .a_scales = scales_from(in.a_scale, layout_.a_scale, first_row, 0),
                           .w_scales = scales_from(in.w_scale, layout_.w_scale,
                                                   group * layout_.w_scale.rows / call_.groups, w_shift),
                           .sums = data_.expected + first_row * call_.n,
                           .slice = round_up(ceil_div(call_.k, slices), kScaleBlock)};
    harness_.launch(HarnessJob::reference, &job, tiles * ceil_div(call_.k, job.slice));
  }

  Harness& harness_;
  const Operation& operation_;
  const Call& call_;
  DataSet set_;
  OperandLayout layout_;
  TestData data_;
  std::byte* next_ = nullptr;
  unsigned seed_ = 0;
};

}  // namespace

std::string_view data_set_name(DataSet set) {
  constexpr std::array kNames{"exact", "random", "all-positive", "random"};
  return kNames.at(static_cast<std::size_t>(set));
}

Tolerance tolerance_of(const Operation& operation, const Call& call, DataSet set) {
  if (operation.quantize || set == DataSet::exact) return {};
  const auto k = static_cast<double>(call.k);
  const double root = std::sqrt(k);
  const double rounding = rounding_of(call.dtype);
  const bool fp8 = operation.scaling != Scaling::none;
  // A share of the running sum. Tensor cores truncate it once in 8 or more terms, so those errors add up;
  // those of rounded additions, here and in the reference, mostly cancel.
  const double accumulation = (k / 8 + 4 * root + 8) * 0x1p-23;
  constexpr double kSubnormalStep = 0x1p-24;
  // FP8 tensor cores keep about 14 bits of a running sum, and truncate each of its 128 terms to them.
  if (set == DataSet::positive) return {rounding + accumulation + (fp8 ? 0x1p-9 : 0), kSubnormalStep};
  // Both bounds lie 9 standard deviations out, for products of values that are uniform in (-1, 1).
  const double running_sum = 1 + std::min(k, 3 * root);
  const double magnitudes = std::min(k, k / 4 + 2 * root);
  const double partial_rounding = set == DataSet::vendor ? rounding : 0;
  return {rounding, (accumulation + partial_rounding) * running_sum + (fp8 ? 0x1p-11 * (magnitudes + 4) : 0)};
}

TestData make_test_data(Harness& harness, const Operation& operation, const Call& call, DataSet set,
                        std::span<const std::int32_t> ends) {
  DataMaker maker(harness, operation, call, set);
  return operation.quantize ? maker.quantization() : maker.gemm(ends);
}

}  // namespace tilesweep
