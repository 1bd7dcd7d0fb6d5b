// The gated activation y = silu(gate) * up, on NVIDIA and AMD GPUs and on the CPU. A row of x has 2K
// elements, and one of y has K. The arithmetic is FP32, and is rounded once.
//
// Macros: ELEMENT, INTERLEAVED, VECTOR_SIZE, VECTORS_PER_THREAD and BLOCK_THREADS.
#include "kernels/common/element.h"

namespace tilesweep::silu_mul {

// The elements of one load or store. K is a multiple of their number.
struct alignas(VECTOR_SIZE * sizeof(ELEMENT)) Vector {
  ELEMENT elements[VECTOR_SIZE];
};

TS_INLINE float silu(float value) {
  constexpr float kLog2E = 1.44269504f;
#if defined(__CUDA_ARCH__)
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(-kLog2E * value));
#else
  const float power = __builtin_exp2f(-kLog2E * value);
#endif
  return value / (1.0f + power);
}

// Left to itself, NVRTC splits some of these stores into four.
TS_INLINE void store(ELEMENT* y, const Vector& vector) {
#if defined(__CUDA_ARCH__) && VECTOR_SIZE == 8
  const auto pair = [&](int i) { return vector.elements[i].bits | u32{vector.elements[i + 1].bits} << 16; };
  asm volatile("st.global.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(y), "r"(pair(0)), "r"(pair(2)), "r"(pair(4)),
               "r"(pair(6))
               : "memory");
#else
  *reinterpret_cast<Vector*>(y) = vector;
#endif
}

// The inputs of one vector of y: its gates and then its ups, or else pairs of a gate and an up.
struct Inputs {
  Vector vectors[2];

  TS_INLINE void load(const ELEMENT* x, i64 column, i64 k) {
    const ELEMENT* const first = x + (INTERLEAVED ? 2 * column : column);
    vectors[0] = *reinterpret_cast<const Vector*>(first);
    vectors[1] = *reinterpret_cast<const Vector*>(first + (INTERLEAVED ? VECTOR_SIZE : k));
  }

  TS_INLINE float at(int i) const { return to_float(vectors[i / VECTOR_SIZE].elements[i % VECTOR_SIZE]); }

  TS_INLINE Vector activate() const {
    Vector result;
#pragma unroll
    for (int i = 0; i < VECTOR_SIZE; ++i) {
      const float gate = at(INTERLEAVED ? 2 * i : i);
      const float up = at(INTERLEAVED ? 2 * i + 1 : VECTOR_SIZE + i);
      result.elements[i] = from_float<ELEMENT>(silu(gate) * up);
    }
    return result;
  }
};

// One thread's vectors of one row, which are `step` columns apart. All its loads are in flight together.
TS_INLINE void activate_vectors(const ELEMENT* x, ELEMENT* y, i64 k, i64 first, i64 step) {
  Inputs inputs[VECTORS_PER_THREAD];
#pragma unroll
  for (int i = 0; i < VECTORS_PER_THREAD; ++i) {
    if (first + i * step < k) inputs[i].load(x, first + i * step, k);
  }
#pragma unroll
  for (int i = 0; i < VECTORS_PER_THREAD; ++i) {
    if (first + i * step < k) store(y + first + i * step, inputs[i].activate());
  }
}

#if defined(__CUDACC__) || defined(__HIP__)

// The grid's x covers a row, and its y strides over the rows.
extern "C" __global__ void __launch_bounds__(BLOCK_THREADS)
    tilesweep_silu_mul(const ELEMENT* x, ELEMENT* y, i64 m, i64 k, i64 x_stride, i64 y_stride) {
  const i64 first =
      (static_cast<i64>(blockIdx.x) * BLOCK_THREADS * VECTORS_PER_THREAD + threadIdx.x) * VECTOR_SIZE;
  for (i64 row = blockIdx.y; row < m; row += gridDim.y)
    activate_vectors(x + row * x_stride, y + row * y_stride, k, first, BLOCK_THREADS * VECTOR_SIZE);
}

#else

// The same arguments, and one thread for all the work.
extern "C" void tilesweep_silu_mul(void** arguments) {
  const ELEMENT* const x = *static_cast<const ELEMENT**>(arguments[0]);
  ELEMENT* const y = *static_cast<ELEMENT**>(arguments[1]);
  const auto integer = [&](int i) { return *static_cast<const i64*>(arguments[i]); };
  const i64 m = integer(2), k = integer(3), x_stride = integer(4), y_stride = integer(5);
  for (i64 row = 0; row < m; ++row) {
    for (i64 first = 0; first < k; first += VECTORS_PER_THREAD * VECTOR_SIZE)
      activate_vectors(x + row * x_stride, y + row * y_stride, k, first, VECTOR_SIZE);
  }
}

#endif

}  // namespace tilesweep::silu_mul
