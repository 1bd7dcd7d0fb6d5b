// The results that kernels are checked against: plain FP32 arithmetic, with no tensor cores.
#pragma once

#include "kernels/harness/portable.h"

namespace tilesweep::harness {

TS_INLINE float scale_at(const Scales& scales, i64 row, i64 k) {
  if (scales.data == nullptr) return 1.0f;
  return scales.data[(row >> scales.row_shift) * scales.row_stride + k / kScaleWidth * scales.block_stride];
}

TS_INLINE float bias_at(const Matrix& bias, i64 column) {
  float value = 0.0f;
  if (bias.data != nullptr) with_elements(bias, [&](auto* data) { value = to_float(data[column]); });
  return value;
}

TS_INLINE i64 row_through(const i32* index, i64 row) { return index == nullptr ? row : index[row]; }

#if defined(HARNESS_ON_GPU)

constexpr int kSide = 16;                           // The threads of a block form a square.
constexpr int kPerThread = kReferenceTile / kSide;  // Each holds this many accumulators each way.

// One step of K of one tile's rows, transposed. The padding spreads the stores over the banks.
struct alignas(16) Panel {
  float values[kReferenceStep][kReferenceTile + 4];
};

template <typename Element>
TS_INLINE void load_panel(Panel& panel, const Element* data, const Matrix& matrix, const Scales& scales,
                          i64 first_row, i64 first_k, const i32* index = nullptr) {
  const int step = thread_index() % kSide;
  const int line = thread_index() / kSide;
  const bool inside = first_k + step < matrix.columns;
  const i64 k = inside ? first_k + step : first_k;
  float values[kPerThread];
  // Rows past the end repeat the last one, so that no branch comes between the loads.
  const auto row = [&](int i) {
    return row_through(index, smaller(first_row + line + i * kSide, matrix.rows - 1));
  };
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) values[i] = to_float(data[row(i) * matrix.stride + k]);
  if (scales.data != nullptr) {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) values[i] *= scale_at(scales, row(i), first_k);
  }
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) panel.values[step][line + i * kSide] = inside ? values[i] : 0.0f;
}

// A thread's columns are two runs of four, so that a warp's reads of a panel do not conflict.
TS_INLINE int own_column(int j) { return thread_index() % kSide * 4 + j % 4 + j / 4 * (kReferenceTile / 2); }
TS_INLINE int own_row(int i) { return thread_index() / kSide * kPerThread + i; }

TS_INLINE void multiply_panels(float (&accumulators)[kPerThread][kPerThread], const Panel& a,
                               const Panel& w) {
#pragma unroll 4
  for (int step = 0; step < kReferenceStep; ++step) {
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
#pragma unroll
      for (int j = 0; j < kPerThread; ++j) {
        accumulators[i][j] += a.values[step][own_row(i)] * w.values[step][own_column(j)];
      }
    }
  }
}

TS_INLINE void run(const Multiply& job) {
  __attribute__((shared)) Panel a_panel;
  __attribute__((shared)) Panel w_panel;
  const u32 row_tiles = static_cast<u32>((job.a.rows + kReferenceTile - 1) / kReferenceTile);
  const u32 column_tiles = static_cast<u32>((job.w.rows + kReferenceTile - 1) / kReferenceTile);
  const u32 block = static_cast<u32>(block_index());
  const i64 first_row = i64{block % row_tiles} * kReferenceTile;
  const i64 first_column = i64{block / row_tiles % column_tiles} * kReferenceTile;
  const i64 begin = block / row_tiles / column_tiles * job.slice;
  const i64 end = smaller(begin + job.slice, job.a.columns);
  const int rows = static_cast<int>(smaller(job.a.rows - first_row, kReferenceTile));

  float accumulators[kPerThread][kPerThread] = {};
  for (i64 k = begin; k < end; k += kReferenceStep) {
    with_elements(job.a, [&](auto* a) {
      load_panel(a_panel, a, job.a, job.a_scales, first_row, k, job.a_rows);
      if (job.w.type == job.a.type)
        return load_panel(w_panel, static_cast<decltype(a)>(job.w.data), job.w, job.w_scales, first_column,
                          k);
      load_panel(w_panel, static_cast<Bf16*>(job.w.data), job.w, job.w_scales, first_column, k);
    });
    block_barrier();
    if (own_row(0) < rows) multiply_panels(accumulators, a_panel, w_panel);
    block_barrier();
  }
#pragma unroll
  for (int j = 0; j < kPerThread; ++j) {
    const i64 column = first_column + own_column(j);
    if (column >= job.w.rows) continue;
    const float bias = begin == 0 ? bias_at(job.bias, column) : 0.0f;
#pragma unroll
    for (int i = 0; i < kPerThread; ++i) {
      if (own_row(i) >= rows) continue;
      atomic_add(job.output + (first_row + own_row(i)) * job.w.rows + column, accumulators[i][j] + bias);
    }
  }
}

#else

using Lanes = float __attribute__((vector_size(32)));
constexpr int kLanes = sizeof(Lanes) / sizeof(float);
constexpr int kPanelVectors = 8;
constexpr int kPanelRows = kPanelVectors * kLanes;

// One scale block of a row, padded with zeros.
TS_INLINE void load_block(float* block, const Matrix& matrix, const Scales& scales, i64 row, i64 k) {
  const i64 count = smaller(matrix.columns - k, kScaleWidth);
  const float scale = scale_at(scales, row, k);
  with_elements(matrix, [&](auto* data) {
    for (i64 i = 0; i < count; ++i) block[i] = scale * to_float(data[row * matrix.stride + k + i]);
  });
  for (i64 i = count; i < kScaleWidth; ++i) block[i] = 0.0f;
}

TS_INLINE void run(const Multiply& job) {
  float a[kScaleWidth];
  float w_row[kScaleWidth];
  Lanes w[kScaleWidth][kPanelVectors] = {};  // Transposed, so that the accumulators of a row of D vectorise.
  for (i64 first = 0; first < job.w.rows; first += kPanelRows) {
    const i64 count = smaller(job.w.rows - first, kPanelRows);
    for (i64 k = 0; k < job.a.columns; k += kScaleWidth) {
      for (i64 j = 0; j < count; ++j) {
        load_block(w_row, job.w, job.w_scales, first + j, k);
        for (int i = 0; i < kScaleWidth; ++i) w[i][j / kLanes][j % kLanes] = w_row[i];
      }
      for (i64 row = 0; row < job.a.rows; ++row) {
        load_block(a, job.a, job.a_scales, row_through(job.a_rows, row), k);
        Lanes accumulators[kPanelVectors] = {};
        for (int i = 0; i < kScaleWidth; ++i) {
#pragma GCC unroll 8
          for (int j = 0; j < kPanelVectors; ++j) accumulators[j] += a[i] * w[i][j];
        }
        float flat[kPanelRows];
        __builtin_memcpy(flat, accumulators, sizeof flat);
        float* const out = job.output + row * job.w.rows + first;
        for (i64 j = 0; j < count; ++j) out[j] += flat[j];
        for (i64 j = 0; k == 0 && j < count; ++j) out[j] += bias_at(job.bias, first + j);
      }
    }
  }
}

#endif

TS_INLINE void run(const Activate& job) {
  for_each_cell(job.rows, job.columns, [&](i64 row, i64 column) {
    const float* const gate = job.input + 2 * row * job.columns + column;
    job.output[row * job.columns + column] = activate(job.activation, gate[0], gate[job.columns]);
  });
}

TS_INLINE i64 blocks_in_row(const Matrix& input) { return (input.columns + kScaleWidth - 1) / kScaleWidth; }

TS_INLINE i64 scale_index(const FindPeaks& job, i64 row, i64 block) {
  return job.per_block != 0 ? row * blocks_in_row(job.input) + block : row;
}

TS_INLINE void run(const FindPeaks& job) {
  with_elements(job.input, [&](auto* data) {
    for_each_cell(job.input.rows, blocks_in_row(job.input), [&](i64 row, i64 block) {
      float peak = 0.0f;
      for (i64 k = block * kScaleWidth; k < smaller((block + 1) * kScaleWidth, job.input.columns); ++k) {
        const float size = magnitude(to_float(data[row * job.input.stride + k]));
        if (size > peak) peak = size;
      }
      atomic_max(job.peaks + scale_index(job, row, block), float_bits(peak));
    });
  });
}

// Correctly rounded under any compiler options.
TS_INLINE float quotient(float dividend, float divisor) {
  return static_cast<float>(static_cast<double>(dividend) / static_cast<double>(divisor));
}

TS_INLINE void run(const Quantize& job) {
  const Matrix& input = job.source.input;
  const bool integer = job.quantized == DType::int8;
  with_elements(input, [&](auto* data) {
    for_each_cell(input.rows, input.columns, [&](i64 row, i64 k) {
      const i64 index = scale_index(job.source, row, k / kScaleWidth);
      const float peak = bits_float(job.source.peaks[index]);
      const float scale = peak == 0.0f ? 1.0f : quotient(peak, integer ? 127.0f : Fp8::kMax);
      const float value = to_float(data[row * input.stride + k]) * quotient(1.0f, scale);
      job.values[row * input.columns + k] =
          integer ? to_float(from_float<i8>(value)) : to_float(from_float<Fp8>(value));
      if (k % kScaleWidth == 0) job.scales[index] = scale;
    });
  });
}

}  // namespace tilesweep::harness
