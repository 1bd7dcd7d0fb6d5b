// The weighted sum of an MoE layer on NVIDIA and AMD GPUs. A thread adds a few columns of one token's rows in
// FP32, in the order of topk_ids.
//
// Macros: ELEMENT, WEIGHT, HIDDEN, TOP_K and COLUMNS, which is a thread's and divides HIDDEN.
#include "kernels/moe/warp.cuh"

namespace tilesweep::moe {

constexpr int kRowThreads = HIDDEN / COLUMNS;
constexpr int kInFlight = TOP_K < 16 ? TOP_K : 16;

struct alignas(COLUMNS * sizeof(ELEMENT)) Columns {
  ELEMENT at[COLUMNS];
};

// The same bytes in whole words where there are enough, which the compiler moves with one instruction.
struct alignas(Columns) Words {
  Conditional<COLUMNS == 1, u16, u32> at[(COLUMNS + 1) / 2];

  TS_INLINE float operator[](int column) const {
    return to_float(ELEMENT{static_cast<u16>(at[column / 2] >> column % 2 * 16)});
  }
};

TS_INLINE Words load_in_order(const ELEMENT* source) {
#if defined(__CUDA_ARCH__) && COLUMNS == 8
  Words words;
  asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(words.at[0]), "=r"(words.at[1]), "=r"(words.at[2]), "=r"(words.at[3])
               : "l"(source));
  return words;
#else
  return *reinterpret_cast<const Words*>(source);
#endif
}

// These loads bypass the L1 cache, which may hold what an earlier layer left at the address.
TS_INLINE float read_weight(const float* weight) { return *static_cast<const volatile float*>(weight); }
TS_INLINE float read_weight(const ELEMENT* weight) {
  return to_float(ELEMENT{*static_cast<const volatile u16*>(&weight->bits)});
}

TS_INLINE void add_rows(const SumArguments& call, i64 token, int first, int column, float (&sums)[COLUMNS]) {
  // Routing had finished before the second product let this kernel start, so these need not wait for it.
  i32 rows[kInFlight];
  float weights[kInFlight];
#pragma unroll
  for (int i = 0; i < kInFlight; ++i) {
    const i64 assignment = token * TOP_K + first + i;
    const bool exists = first + i < TOP_K;
    rows[i] = exists ? static_cast<const volatile i32*>(call.rows)[assignment] : kDropped;
    weights[i] = exists ? read_weight(static_cast<const WEIGHT*>(call.weights) + assignment) : 0;
  }
  // A dropped assignment reads row 0, so that no branch comes between the loads.
  const ELEMENT* sources[kInFlight];
#pragma unroll
  for (int i = 0; i < kInFlight; ++i)
    sources[i] =
        static_cast<const ELEMENT*>(call.outputs) + i64{rows[i] == kDropped ? 0 : rows[i]} * HIDDEN + column;
  wait_for_previous_kernel();

  // The row that is added first is loaded last. Otherwise the compiler waits for it before it issues them
  // all.
  Words values[kInFlight];
#pragma unroll
  for (int i = kInFlight - 1; i >= 0; --i) values[i] = load_in_order(sources[i]);
#pragma unroll
  for (int i = 0; i < kInFlight; ++i) {
#pragma unroll
    for (int j = 0; j < COLUMNS; ++j)
      sums[j] = rows[i] == kDropped ? sums[j] : fmaf(weights[i], values[i][j], sums[j]);
  }
}

extern "C" __global__ void __launch_bounds__(kSumThreads) moe_sum(const SumArguments call) {
  let_next_kernel_start();
  const u64 cells = call.tokens * kRowThreads;
#pragma unroll 1
  for (u64 cell = u64{blockIdx.x} * kSumThreads + threadIdx.x; cell < cells;
       cell += u64{gridDim.x} * kSumThreads) {
    const i64 token = cell / kRowThreads;
    const int column = cell % kRowThreads * COLUMNS;
    float sums[COLUMNS] = {};
#pragma unroll 1
    for (int first = 0; first < TOP_K; first += kInFlight) add_rows(call, token, first, column, sums);
    Columns result;
#pragma unroll
    for (int j = 0; j < COLUMNS; ++j) result.at[j] = from_float<ELEMENT>(sums[j]);
    *reinterpret_cast<Columns*>(static_cast<ELEMENT*>(call.y) + token * call.ldy + column) = result;
  }
}

}  // namespace tilesweep::moe
