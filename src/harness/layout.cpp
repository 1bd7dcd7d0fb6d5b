#include "harness/layout.h"

#include <cmath>
#include <numbers>
#include <numeric>

namespace tilesweep {
namespace {

Extent dense_floats(std::int64_t rows, std::int64_t columns) { return {rows, columns, columns}; }

}  // namespace

OperandLayout::OperandLayout(const Operation& operation, const Call& call) {
  const std::int64_t k_blocks = ceil_div(call.k, kScaleBlock);
  if (operation.quantize) {
    a = {call.m, call.k, call.lda, call.dtype, call.inputs_aligned};
    d = {call.m, call.k, call.ldd, call.quantized, call.output_aligned};
    d_scale = dense_floats(call.m, call.n == kScaleBlock ? k_blocks : 1);
    return;
  }
  const DType input = input_dtype(call, operation);
  a = {call.m, call.k, call.lda, input, call.inputs_aligned};
  w = {call.groups * call.n, call.k, call.ldw, input, call.inputs_aligned};
  d = {call.m, call.n, call.ldd, call.dtype, call.output_aligned};
  if (call.bias) bias = {1, call.n, call.n, call.dtype};
  if (operation.scaling == Scaling::row) {
    a_scale = dense_floats(call.a_scale_per_row ? call.m : 1, 1);
    w_scale = dense_floats(call.w_scale_per_row ? w.rows : 1, 1);
  } else if (operation.scaling == Scaling::block) {
    a_scale = dense_floats(call.m, k_blocks);
    w_scale = dense_floats(call.groups * ceil_div(call.n, kScaleBlock), k_blocks);
  }
}

Extent padded_scales(const Extent& scales) {
  return dense_floats(round_up(scales.rows, 4), round_up(scales.columns, 4));
}

double testbed_bytes(const Operation& operation, const Call& call) {
  const OperandLayout layout(operation, call);
  const auto cells = [](const Extent& e) {
    return static_cast<double>(e.rows) * static_cast<double>(e.stride);
  };
  const auto bytes = [&](const Extent& e) { return cells(e) * dtype_bytes(e.dtype); };
  // Inputs for three data sets and for timing, and each set's expected result.
  return 4 * (bytes(layout.a) + bytes(layout.w)) + 3 * sizeof(float) * cells(layout.d) + bytes(layout.d);
}

std::vector<std::int32_t> uneven_routing(std::int64_t rows, std::int64_t groups) {
  std::vector<double> shares(groups);
  for (std::int64_t group = 0; group < groups; ++group) {
    // Multiples of the golden ratio spread evenly over (0, 1) in no visible order.
    const double position = std::fmod(static_cast<double>(group + 1) * std::numbers::phi, 1.0);
    shares[group] = group % 16 == 2 ? 0 : 0.25 - std::log(position);
  }
  std::partial_sum(shares.begin(), shares.end(), shares.begin());
  std::vector<std::int32_t> ends;
  ends.reserve(shares.size());
  for (const double share : shares) {
    ends.push_back(
        static_cast<std::int32_t>(std::llround(share / shares.back() * static_cast<double>(rows))));
  }
  return ends;
}

}  // namespace tilesweep
