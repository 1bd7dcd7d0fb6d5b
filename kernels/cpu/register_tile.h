// The microkernel of the CPU GEMM. A and W are both contiguous along K, so it keeps a vector accumulator for
// each element of a small tile of D, and neither operand is ever transposed.
#pragma once

#include "kernels/common/element.h"
#include "kernels/pipeline/tail.h"

namespace tilesweep::cpu {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif

template <int Lanes>
struct VectorOf {
  typedef float Type __attribute__((vector_size(4 * Lanes), may_alias));
};
using Vector = VectorOf<kLanes>::Type;

template <int Lanes>
TS_INLINE float sum_lanes(typename VectorOf<Lanes>::Type vector) {
  if constexpr (Lanes == 4) {
    return (vector[0] + vector[2]) + (vector[1] + vector[3]);
  } else {
    typename VectorOf<Lanes / 2>::Type halves[2];
    __builtin_memcpy(halves, &vector, sizeof vector);
    return sum_lanes<Lanes / 2>(halves[0] + halves[1]);
  }
}

// `Stride` is the distance between packed rows, in floats.
template <int Rows, int Columns, int Stride>
class RegisterTile {
 public:
  // Accumulates the products of `steps` vectors, at least one, from each row of `a` and `w`.
  TS_INLINE RegisterTile(const float* a, const float* w, int steps) : a_(a), w_(w) {
    const Tail tail = Tails::of(steps);
    for (int turn = 0; turn < (steps - tail.number) / Tails::kDepth; ++turn) advance<Tails::kDepth>();
    Tails::dispatch(
        tail, [&](auto rest) __attribute__((always_inline)) { advance<decltype(rest)::kNumber>(); });
  }

  TS_INLINE void add_to(float* acc, int stride) const {
#pragma GCC unroll 32
    for (int i = 0; i < Rows * Columns; ++i)
      acc[i % Rows * stride + i / Rows] += sum_lanes<kLanes>(partial_[i]);
  }

 private:
  using Tails = TailHandler<2>;

  static TS_INLINE Vector load(const float* rows, int row) {
    Vector vector = *reinterpret_cast<const Vector*>(rows + i64{row} * Stride);
#if defined(__x86_64__) && !defined(__clang__)
    asm("" : "+v"(vector));  // Without this, GCC loads it again for each product.
#endif
    return vector;
  }

  template <int Steps>
  TS_INLINE void advance() {
    // Column by column, so that only A's few vectors and one of W's need registers beside the accumulators.
#pragma GCC unroll 32
    for (int i = 0; i < Rows * Columns; ++i) partial_[i] += load(a_, i % Rows) * load(w_, i / Rows);
    a_ += kLanes;
    w_ += kLanes;
    if constexpr (Steps > 1) advance<Steps - 1>();
  }

  const float* a_;
  const float* w_;
  Vector partial_[Rows * Columns] = {};
};

}  // namespace tilesweep::cpu
