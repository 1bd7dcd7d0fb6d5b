#include "families/gemm/reference.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "families/gemm/packing.h"

namespace tilesweep {
namespace {

static_assert(harness::kScaleWidth == kScaleBlock);

constexpr HarnessJob kMultiplyJob{"Multiply"};
constexpr HarnessJob kFillFourBitJob{"FillFourBit"};
constexpr HarnessJob kActivateJob{"Activate"};

// The largest power of two, up to 1, that brings `size` down to `limit`.
double gain_to_fit(double size, double limit) {
  return 1.0 / static_cast<double>(std::bit_ceil(static_cast<std::uint64_t>(std::ceil(size / limit))));
}

// What a data set's sums are multiplied by. It keeps D within the range of fp16, and most gates within a few
// units of zero, where an activation is neither flat nor straight.
double gain_of(const GemmFormat& format, const Call& call, DataSet set) {
  const auto k = static_cast<double>(call.k);
  if (!call.gated()) return set == DataSet::positive ? gain_to_fit(k, 1 << 16) : 1;
  // A positive term is about 1/4, and swigluoai would hide any sum above 7.
  if (set == DataSet::positive) return gain_to_fit(k, call.activation == Activation::swigluoai ? 16 : 256);
  if (set != DataSet::exact) return gain_to_fit(std::sqrt(k), 8);
  if (format.packed == four_bit::Format::mxfp4) return 0x1p-7;
  return format.is_four_bit() ? 0x1p-5 : format.scale ? 0x1p-3 : 0x1p-2;
}

harness::Matrix rows_of(harness::Matrix matrix, std::int64_t first, std::int64_t count) {
  matrix.data = static_cast<std::byte*>(matrix.data) + first * matrix.stride * dtype_bits(matrix.type) / 8;
  matrix.rows = count;
  return matrix;
}

// One operand's scales on the device, if it has any.
struct ScaleData {
  const Operand* operand = nullptr;
  const void* data = nullptr;

  // Those of one of `matrices`, from its row `first` on.
  harness::Scales of(std::int64_t matrix, std::int64_t matrices, std::int64_t first = 0) const {
    if (operand == nullptr) return {};
    const std::int64_t stride = operand->block.rows == 0 ? 0 : operand->extent.stride;
    const int shift = std::countr_zero(static_cast<unsigned>(std::max(operand->block.rows, 1)));
    return {static_cast<const float*>(data) + matrix * (operand->extent.cells() / matrices) + first * stride,
            stride, shift, operand->block.columns != 0 ? 1 : 0};
  }
};

// MXFP4's weights are moved by this power of two, out of fp16's range at either end, and A the other way.
int mxfp4_exponent(const GemmFormat& format, const Call& call, DataSet set) {
  if (format.packed != four_bit::Format::mxfp4 || set == DataSet::positive) return 0;
  const int distance = call.dtype == DType::fp16 ? 14 : 60;
  return set == DataSet::exact ? distance : -distance;
}

// What the reference multiplies by.
struct WeightData {
  harness::Matrix values;
  const float* global_scales = nullptr;
};

// The values come from the standard form, so a fault in packing shows as one in the kernel does.
WeightData make_four_bit_weights(TestDataBuilder& builder, const GemmFormat& format, const Call& call,
                                 DataSet set, int exponent) {
  four_bit::Panels all{weights_of(format, call)};
  four_bit::Weights& w = all.weights;
  all.count = w.matrices * w.matrix_panels();
  w.codes = static_cast<u8*>(builder.reserve("codes"));
  w.scales = builder.reserve("scales");
  w.zeros = static_cast<u8*>(builder.reserve("zeros"));
  w.global_scales = static_cast<float*>(builder.reserve("global scales"));
  w.packed = static_cast<u8*>(builder.reserve("W"));
  w.row_scales = static_cast<float*>(builder.reserve("row scales"));

  const Extent& extent = builder.find("W values")->extent;
  harness::FillFourBit fill{w, matrix_at(extent, builder.reserve("W values")),
                            pattern_for(set, harness::Pattern::exact_w), exponent};
  builder.launch(kFillFourBitJob, &fill, builder.blocks_for(extent.cells()));
  for (const PackingStep& step : packing_steps(w, Packing::pack))
    builder.launch(step.job, &all, builder.blocks_for(all.count * step.cells_per_panel));
  return {fill.values, w.global_scales};
}

// A stride that is aligned as `stride` is.
std::int64_t stride_like(std::int64_t stride, std::int64_t old_width, std::int64_t width) {
  return width + (stride - old_width) % 16;
}

// How far the accumulators, with their scales and bias, may be off on data that is not exact.
Tolerance accumulator_tolerance(const GemmFormat& format, const Call& call, DataSet set) {
  const auto k = static_cast<double>(call.k);
  const double root = std::sqrt(k);
  const bool fp8 = format.is_fp8();
  // The error relative to the accumulator. Tensor cores truncate it once in 8 or more terms, so those errors
  // add up. The errors of rounded additions, in the kernel and in the reference, mostly cancel.
  const double accumulation = (k / 8 + 4 * root + 8) * 0x1p-23;
  // FP8 tensor cores keep about 14 bits of an accumulator, and truncate each of its 128 terms to them.
  if (set == DataSet::positive) return {accumulation + (fp8 ? 0x1p-9 : 0), kSubnormalStep};

  // Both bounds lie 9 standard deviations out, for products of values that are uniform in (-1, 1).
  const double gain = gain_of(format, call, set);
  const double accumulator = 1 + gain * std::min(k, 3 * root);
  const double magnitudes = std::min(k, k / 4 + 2 * root);
  // The vendor's split-K may round its partial results to the output's type.
  const double partial_rounding = set == DataSet::vendor ? unit_roundoff(call.dtype) : 0;
  return {0, (accumulation + partial_rounding) * accumulator + (fp8 ? gain * 0x1p-11 * (magnitudes + 4) : 0)};
}

}  // namespace

std::vector<HarnessJob> GemmReference::jobs() const {
  if (!format_.is_four_bit()) return {kMultiplyJob, kActivateJob};
  std::vector<HarnessJob> all{kMultiplyJob, kActivateJob, kFillFourBitJob, kFillRecordsJob};
  for (const PackingStep& step : packing_steps(weights_of(format_, {}), Packing::pack))
    all.push_back(step.job);
  return all;
}

void GemmReference::make_data(TestDataBuilder& builder, const Call& call, DataSet set) const {
  using harness::kReferenceTile;
  using harness::Pattern;

  const double gain = gain_of(format_, call, set);
  // Terms cancel only if their scales are equal, so whole blocks mirror each other.
  const std::int64_t mirrored_blocks = format_.block_scaled() ? call.k / kScaleBlock : 0;
  const std::int64_t mirrored = mirrored_blocks * kScaleBlock;
  const auto scales = [&](std::string_view name, double scale_gain) {
    const TestDataBuilder::Contents equal{Pattern::ones, 0, 0.75, true};
    const TestDataBuilder::Contents varied{set == DataSet::exact ? Pattern::exact_scales : Pattern::scales,
                                           mirrored_blocks, scale_gain};
    return ScaleData{builder.find(name), builder.fill(name, set == DataSet::vendor ? equal : varied).data};
  };

  const bool packed = format_.is_four_bit();
  // The gain goes into scales where those can hold it, since A is already at the edge of fp16's range.
  const bool is_mxfp4 = format_.packed == four_bit::Format::mxfp4;
  const int exponent = mxfp4_exponent(format_, call, set);
  const double a_gain = format_.scale ? 1 : is_mxfp4 ? std::ldexp(1, -exponent) : gain;
  const harness::Matrix a = builder.fill(
      "A", {pattern_for(set, packed ? Pattern::opposite_a : Pattern::exact_a), mirrored, a_gain});
  const auto [w, global_scales] =
      packed ? make_four_bit_weights(builder, format_, call, set, exponent + std::ilogb(gain))
             : WeightData{builder.fill("W", {pattern_for(set, Pattern::exact_w), mirrored})};
  const harness::Matrix bias = builder.fill("bias", {pattern_for(set, Pattern::exact_w)});
  const ScaleData a_scales = scales("A scale", gain);
  const ScaleData w_scales = scales("W scale", 1);
  float* const expected = builder.zeros("D");
  float* const sums = call.gated() ? builder.zeros("accumulators") : expected;

  const std::span<const std::int32_t> ends = builder.group_ends();
  for (std::int64_t group = 0; group < std::ssize(ends); ++group) {
    const std::int64_t first_row = group == 0 ? 0 : ends[group - 1];
    const std::int64_t rows = ends[group] - first_row;
    if (rows <= 0) continue;
    const std::int64_t tiles = ceil_div(rows, kReferenceTile) * ceil_div(call.n, kReferenceTile);
    // K is cut into enough slices to fill the device several times over.
    const std::int64_t slices = ceil_div(8 * builder.device().sm_count, tiles);
    const std::int64_t first_of_a = call.gathered() ? 0 : first_row;
    harness::Multiply job{.a = rows_of(a, first_of_a, rows),
                          .w = rows_of(w, group * call.n, call.n),
                          .bias = call.bias ? rows_of(bias, group, 1) : bias,
                          .a_scales = a_scales.of(0, 1, first_of_a),
                          .w_scales = w_scales.of(group, call.groups),
                          .output = sums + first_row * call.n,
                          .slice = round_up(ceil_div(call.k, slices), kScaleBlock),
                          .a_rows = call.gathered() ? builder.gathered_rows() + first_row : nullptr};
    if (global_scales != nullptr) job.w_scales = {global_scales + group * call.n, 1};
    builder.launch(kMultiplyJob, &job, tiles * ceil_div(call.k, job.slice));
  }
  if (!call.gated()) return;
  harness::Activate job{call.activation, sums, expected, call.m, call.output_columns()};
  builder.launch(kActivateJob, &job, builder.blocks_for(job.rows * job.columns));
}

Tolerance GemmReference::tolerance(const Call& call, DataSet set) const {
  const double rounding = unit_roundoff(call.dtype);
  const Tolerance sums = set == DataSet::exact ? Tolerance{} : accumulator_tolerance(format_, call, set);
  if (!call.gated()) {
    // With 4-bit weights a sum is exact in FP32, but now and then has more bits than the output.
    const bool rounds = set != DataSet::exact || format_.is_four_bit();
    return {(rounds ? rounding : 0) + sums.relative, sums.absolute};
  }
  constexpr double kExponentialError = 0x1p-14;
  // A relative error in a positive gate grows by less than half, and that of its up adds to it. An absolute
  // error in either is multiplied by the other, and 9 standard deviations of that are at most 24.
  constexpr double kRelativeGrowth = 2.5;
  constexpr double kAbsoluteGrowth = 26;
  return {rounding + kExponentialError + kRelativeGrowth * sums.relative,
          kSubnormalStep + kAbsoluteGrowth * sums.absolute};
}

Call GemmReference::narrowed(const Call& call) const {
  Call small = call;
  small.groups = std::min<std::int64_t>(call.groups, 4);
  small.n = call.gated() ? 2 * shrunk_extent(call.n / 2, 256) : shrunk_extent(call.n, 512);
  small.k = shrunk_extent(call.k, 4096);
  small.lda = stride_like(call.lda, call.k, small.k);
  small.ldw = stride_like(call.ldw, call.k, small.k);
  small.ldd = stride_like(call.ldd, call.output_columns(), small.output_columns());
  return small;
}

}  // namespace tilesweep
