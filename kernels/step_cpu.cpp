// The fused steps on the CPU. A row's values are made a block at a time, and again if it has one scale.
//
// Macros: KIND, SCALING, ACTIVATION, INTERLEAVED, RESIDUAL, ELEMENT and WEIGHT.
#include "kernels/epilogue/activation.h"
#include "kernels/quant/cpu.h"
#include "kernels/steps/definition.h"

namespace tilesweep::steps {
namespace {

constexpr bool kNorm = KIND == Kind::rms_norm;

// Up to kBlockWidth values of a row. Those of a norm are x + residual until `normalize`.
struct Block {
  Block(const Arguments& call, i64 row, u32 first)
      : column(first), width(soft::at_most(call.width - first, kBlockWidth)) {
    const ELEMENT* x =
        static_cast<const ELEMENT*>(call.x) + row * call.x_stride + (INTERLEAVED ? 2 : 1) * column;
    if constexpr (KIND == Kind::gated_activation) {
      const ELEMENT* up = x + (INTERLEAVED ? 1 : call.width);
      for (u32 i = 0, at = 0; i < width; ++i, at += INTERLEAVED ? 2 : 1)
        values[i] = from_float<ELEMENT>(activate(ACTIVATION, to_float(x[at]), to_float(up[at])));
    } else if constexpr (RESIDUAL) {
      const ELEMENT* residual =
          static_cast<const ELEMENT*>(call.residual) + row * call.residual_stride + column;
      for (u32 i = 0; i < width; ++i) values[i] = from_float<ELEMENT>(to_float(x[i]) + to_float(residual[i]));
    } else {
      for (u32 i = 0; i < width; ++i) values[i] = x[i];
    }
  }

  // In several sums, since the compiler may not reorder one to vectorise it.
  float sum_of_squares() const {
    constexpr int kSums = 16;
    float sums[kSums] = {};
    for (int first = 0; first < kBlockWidth; first += kSums) {
      for (int i = 0; i < kSums; ++i) sums[i] += to_float(values[first + i]) * to_float(values[first + i]);
    }
    float total = 0.0f;
    for (const float sum : sums) total += sum;
    return total;
  }

  void normalize(const Arguments& call, float factor) {
    const WEIGHT* weight = static_cast<const WEIGHT*>(call.weight) + column;
    for (u32 i = 0; i < width; ++i)
      values[i] = from_float<ELEMENT>(weighted<WEIGHT>(to_float(values[i]) * factor, to_float(weight[i])));
  }

  void copy_to(void* matrix, i64 row_start) const {
    __builtin_memcpy(static_cast<ELEMENT*>(matrix) + row_start + column, values, width * sizeof(ELEMENT));
  }

  i64 column;
  u32 width;
  ELEMENT values[kBlockWidth] = {};
};

// Only the last pass writes, since an output may replace its input.
void run_row(const Arguments& call, i64 row) {
  const auto pass = [&](auto use) {
    for (u32 column = 0; column < call.width; column += kBlockWidth) use(Block(call, row, column));
  };
  float factor = 0.0f;
  if constexpr (kNorm) {
    double squares = 0;
    pass([&](const Block& block) { squares += block.sum_of_squares(); });
    factor = norm_factor(call, static_cast<float>(squares));
  }
  float scale = SCALING == Scaling::tensor ? *call.given_scale : 0.0f;
  if constexpr (SCALING == Scaling::row) {
    float amax = 0.0f;
    pass([&](Block block) {
      if constexpr (kNorm) block.normalize(call, factor);
      amax = __builtin_fmaxf(amax, quant::amax_of(block.values, block.width));
    });
    call.scales[row] = scale = quant::scale_for<Fp8>(amax);
  }
  pass([&](Block block) {
    if constexpr (RESIDUAL) block.copy_to(call.new_residual, row * call.residual_stride);
    if constexpr (kNorm) block.normalize(call, factor);
    if constexpr (SCALING == Scaling::none) return block.copy_to(call.y, row * call.y_stride);
    if constexpr (SCALING == Scaling::block) {
      scale = quant::scale_for<Fp8>(quant::amax_of(block.values, block.width));
      call.scales[row * call.scales_in_row + block.column / kBlockWidth] = scale;
    }
    Fp8* q = static_cast<Fp8*>(call.y) + row * call.y_stride + block.column;
    quant::quantize_with(scale, block.values, q, block.width);
  });
}

}  // namespace

// Takes the Arguments, the first row and the number of rows.
extern "C" void step_cpu(void** arguments) {
  const Arguments& call = *static_cast<const Arguments*>(arguments[0]);
  const i64 first = *static_cast<const i64*>(arguments[1]);
  const i64 end = first + *static_cast<const i64*>(arguments[2]);
  for (i64 row = first; row < end && row < call.rows; ++row) run_row(call, row);
}

}  // namespace tilesweep::steps
