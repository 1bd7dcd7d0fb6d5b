// The reference's harness jobs. The host reads the structs, and the harness compiles the whole file.
#pragma once

#include "kernels/epilogue/activation.h"
#include "kernels/harness/jobs.h"

namespace tilesweep::harness {

// Writes x + residual, rounded, and the sum of its squares in each row.
struct AddResidual {
  Matrix x;
  Matrix residual;  // Its data may be null, and then so is `sums`.
  float* sums;
  float* squares;
};

// Writes a step's values, with no rounding on the way.
struct StepValues {
  AddResidual source;  // `squares` is null unless the step is a norm.
  Matrix weight;
  float epsilon;
  Activation activation;
  i32 interleaved;
  i32 quantized;             // The values are rounded to x's type,
  const float* given_scale;  // and with this also quantised.
  i64 width;
  float* values;
};

}  // namespace tilesweep::harness

#if defined(JOB)
#include "kernels/harness/portable.h"

namespace tilesweep::harness {

TS_INLINE float element_at(const Matrix& matrix, i64 row, i64 column) {
  float value = 0;
  with_elements(matrix, [&](auto* data) { value = to_float(data[row * matrix.stride + column]); });
  return value;
}

TS_INLINE float rounded_to(DType type, float value) {
  return type == DType::fp16 ? to_float(from_float<Fp16>(value)) : to_float(from_float<Bf16>(value));
}

TS_INLINE float sum_at(const AddResidual& job, i64 row, i64 column) {
  const float x = element_at(job.x, row, column);
  return job.residual.data == nullptr ? x : rounded_to(job.x.type, x + element_at(job.residual, row, column));
}

// By its series, so that it shares nothing with the kernels. The error is below 1e-9 up to |x| = 64.
TS_INLINE double sigmoid(double x) {
  constexpr int kHalvings = 8;
  double power = 1;
#pragma unroll
  for (int term = 10; term > 0; --term) power = 1 - power * x * (1.0 / (term << kHalvings));
  for (int i = 0; i < kHalvings; ++i) power *= power;
  return 1 / (1 + power);
}

TS_INLINE double gated_value(Activation activation, double gate, double up) {
  if (activation == Activation::silu) return gate * sigmoid(gate) * up;
  // (1 + tanh(z)) / 2 is sigmoid(2 z).
  if (activation == Activation::gelu_tanh)
    return gate * sigmoid(2 * 0.7978845608028654 * (gate + 0.044715 * gate * gate * gate)) * up;
  if (gate > 7) gate = 7;
  if (up * up > 49) up = up > 0 ? 7 : -7;
  return gate * sigmoid(1.702 * gate) * (up + 1);
}

TS_INLINE double square_root(double x) {
#if defined(__CUDA_ARCH__)
  return sqrt(x);
#else
  return __builtin_sqrt(x);
#endif
}

TS_INLINE void run(const AddResidual& job) {
  for_each_cell(job.x.rows, 1, [&](i64 row, i64 /*only*/) {
    double squares = 0;
    for (i64 column = 0; column < job.x.columns; ++column) {
      const float sum = sum_at(job, row, column);
      if (job.sums != nullptr) job.sums[row * job.x.columns + column] = sum;
      squares += static_cast<double>(sum) * sum;
    }
    job.squares[row] = static_cast<float>(squares);
  });
}

TS_INLINE void run(const StepValues& job) {
  const Matrix& x = job.source.x;
  for_each_cell(x.rows, job.width, [&](i64 row, i64 column) {
    double exact = sum_at(job.source, row, job.interleaved != 0 ? 2 * column : column);
    if (job.activation != Activation::none) {
      const i64 up = job.interleaved != 0 ? 2 * column + 1 : job.width + column;
      exact = gated_value(job.activation, exact, element_at(x, row, up));
    } else if (job.source.squares != nullptr) {
      const double mean = job.source.squares[row] / static_cast<double>(job.width);
      exact *= element_at(job.weight, 0, column) / square_root(mean + job.epsilon);
    }
    float value = static_cast<float>(exact);
    if (job.quantized != 0) value = rounded_to(x.type, value);
    if (job.given_scale != nullptr)
      value = to_float(from_float<Fp8>(value * static_cast<float>(1.0 / *job.given_scale)));
    job.values[row * job.width + column] = value;
  });
}

}  // namespace tilesweep::harness

#include "kernels/harness/entry.h"
#endif
