// What differs between CUDA, HIP and the CPU, where a kernel is one thread.
#pragma once

#include "kernels/harness/jobs.h"

#if defined(__CUDACC__) || defined(__HIP__)
#define HARNESS_ON_GPU
#else
extern "C" int clock_gettime(int clock, long* time);
#endif

namespace tilesweep::harness {

#if defined(__CUDACC__)
TS_INLINE int thread_index() { return threadIdx.x; }
TS_INLINE i64 block_index() { return blockIdx.x; }
TS_INLINE i64 thread_count() { return i64{gridDim.x} * kThreads; }
TS_INLINE void block_barrier() { __syncthreads(); }
template <typename T>
TS_INLINE void atomic_add(T* target, T value) {
  atomicAdd(target, value);
}
template <typename T>
TS_INLINE void atomic_max(T* target, T value) {
  atomicMax(target, value);
}
TS_INLINE u64 nanoseconds() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}
#elif defined(__HIP__)
TS_INLINE int thread_index() { return __builtin_amdgcn_workitem_id_x(); }
TS_INLINE i64 block_index() { return __builtin_amdgcn_workgroup_id_x(); }
TS_INLINE i64 thread_count() { return __builtin_amdgcn_grid_size_x(); }
TS_INLINE void block_barrier() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
template <typename T>
TS_INLINE void atomic_add(T* target, T value) {
  __atomic_fetch_add(target, value, __ATOMIC_RELAXED);
}
template <typename T>
TS_INLINE void atomic_max(T* target, T value) {
  __atomic_fetch_max(target, value, __ATOMIC_RELAXED);
}
// The real-time counter runs at 100 MHz.
TS_INLINE u64 nanoseconds() {
#if defined(__GFX11__) || defined(__GFX12__)
  constexpr int kGetRealTime = 0x83;
  return 10 * __builtin_amdgcn_s_sendmsg_rtnl(kGetRealTime);
#else
  return 10 * __builtin_amdgcn_s_memrealtime();
#endif
}
#else
TS_INLINE int thread_index() { return 0; }
TS_INLINE i64 block_index() { return 0; }
TS_INLINE i64 thread_count() { return 1; }
template <typename T>
TS_INLINE void atomic_add(T* target, T value) {
  *target += value;
}
template <typename T>
TS_INLINE void atomic_max(T* target, T value) {
  if (value > *target) *target = value;
}
TS_INLINE u64 nanoseconds() {
  constexpr int kMonotonic = 1;
  long time[2];
  clock_gettime(kMonotonic, time);
  return time[0] * 1000000000ULL + time[1];
}
#endif

TS_INLINE i64 global_thread() { return block_index() * kThreads + thread_index(); }
TS_INLINE i64 smaller(i64 a, i64 b) { return a < b ? a : b; }
TS_INLINE float magnitude(float value) { return bits_float(float_bits(value) & ~soft::kSign); }

// Shares the cells of a matrix out among the threads, and calls visit(row, column) for this thread's.
template <typename Visit>
TS_INLINE void for_each_cell(i64 rows, i64 columns, Visit visit) {
#if defined(HARNESS_ON_GPU)
  const i64 row_step = thread_count() / columns;
  const i64 column_step = thread_count() % columns;
  for (i64 row = global_thread() / columns, column = global_thread() % columns; row < rows;) {
    visit(row, column);
    row += row_step;
    column += column_step;
    if (column >= columns) column -= columns, ++row;
  }
#else
  for (i64 row = 0; row < rows; ++row) {
    for (i64 column = 0; column < columns; ++column) visit(row, column);
  }
#endif
}

// Calls `use` with the matrix's data as a pointer to its element type, which is a floating-point one.
template <typename Use>
TS_INLINE void with_elements(const Matrix& matrix, Use use) {
#define TS_USE_AS(name, bits, Element) \
  if (matrix.type == DType::name) return use(static_cast<Element*>(matrix.data));
  TS_FLOAT_DTYPES(TS_USE_AS)
#undef TS_USE_AS
}

// A bijection whose output bits each depend on all input bits.
TS_INLINE u32 scramble(u32 bits) {
  bits = (bits ^ (bits >> 16)) * 0x7feb352dU;
  bits = (bits ^ (bits >> 15)) * 0x846ca68bU;
  return bits ^ (bits >> 16);
}

}  // namespace tilesweep::harness
