// Routes the tokens of an MoE layer on NVIDIA and AMD GPUs, with a stable counting sort: see
// moe/definition.h.
//
// Blocks never wait for each other, so the kernel needs no memory that starts as zeros. Atomics only count,
// so the result does not depend on their order.
//
// Macros: ID, EXPERTS, TOP_K and WARPS. With SCALE_GROUP it also quantises x, and needs ELEMENT and HIDDEN.
#include "kernels/moe/quantize.cuh"
#include "kernels/moe/warp.cuh"

namespace tilesweep::moe {

constexpr u32 kThreads = WARPS * kWarpLanes;
constexpr u32 kBins = EXPERTS + 1;
constexpr u32 kFewAssignments = kThreads < 128 ? kThreads : 128;  // They are one chunk.

// How many assignments each bin has before this block's chunk, in each warp's part of it, and after it.
constexpr u32 kBefore = 0;
constexpr u32 kFirstWarp = 1;
constexpr u32 kAfter = kFirstWarp + WARPS;
using Counts = i32[kAfter + 1][kBins];

TS_INLINE u32 smaller(u32 a, u32 b) { return a < b ? a : b; }
TS_INLINE ID id_of(const RouteArguments& call, u32 assignment) {
  return static_cast<const ID*>(call.ids)[assignment];
}

// With few assignments it is quickest to compare each with all the others.
TS_INLINE void route_few(const RouteArguments& call) {
  struct alignas(16) Keys {
    u32 at[4];
  };
  __shared__ Keys keys[kFewAssignments / 4];
  const u32 count = call.assignments;
  const u32 quads = (count + 3) / 4;
  wait_for_previous_kernel();
  if (const u32 i = threadIdx.x; i < 4 * quads)
    keys[i / 4].at[i % 4] = i < count ? bin_of(id_of(call, i), EXPERTS) * kFewAssignments + i : ~0U;
  __syncthreads();

  // The items are the assignments, and then the experts' ends.
#pragma unroll 1
  for (u32 item = threadIdx.x; item < count + EXPERTS; item += kThreads) {
    const u32 key = item < count ? keys[item / 4].at[item % 4] : (item - count + 1) * kFewAssignments;
    i32 below = 0;
#pragma unroll 2
    for (u32 i = 0; i < quads; ++i) {
      const Keys quad = keys[i];
      below += (quad.at[0] < key) + (quad.at[1] < key) + (quad.at[2] < key) + (quad.at[3] < key);
    }
    if (item < count) {
      record_row<EXPERTS, TOP_K>(call, item, key / kFewAssignments, below);
    } else {
      call.offsets[item - count] = below;
    }
  }
}

// Calls use(i, values[i]) for the block's share of [begin, end), with many loads in flight.
template <typename T, typename Use>
TS_INLINE void for_each_value(const T* values, u32 begin, u32 end, Use use) {
  constexpr u32 kInFlight = 64 / sizeof(T);
#pragma unroll 1
  for (u32 first = begin + threadIdx.x; first < end; first += kInFlight * kThreads) {
    T loaded[kInFlight];
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i)
      loaded[i] = first + i * kThreads < end ? values[first + i * kThreads] : 0;
#pragma unroll
    for (u32 i = 0; i < kInFlight; ++i) {
      if (first + i * kThreads >= end) return;
      use(first + i * kThreads, loaded[i]);
    }
  }
}

TS_INLINE void count_assignments(const RouteArguments& call, u32 begin, Counts& counts) {
  const bool alone = call.pass == RoutePass::alone;
  const u32 end = alone ? call.assignments : smaller(begin + (WARPS << call.warp_shift), call.assignments);
  for_each_value(static_cast<const ID*>(call.ids), alone ? 0 : begin, end, [&](u32 assignment, ID id) {
    const u32 part = assignment < begin
                         ? kBefore
                         : smaller(kFirstWarp + ((assignment - begin) >> call.warp_shift), kAfter);
    atomicAdd(&counts[part][bin_of(id, EXPERTS)], 1);
  });
  if (call.pass != RoutePass::place) return;
  for_each_value(call.chunk_counts, 0, call.chunks * kBins, [&](u32 index, i32 count) {
    const u32 chunk = index / kBins;
    if (chunk != blockIdx.x) atomicAdd(&counts[chunk < blockIdx.x ? kBefore : kAfter][index % kBins], count);
  });
}

TS_INLINE i32 total_of(const Counts& counts, u32 bin) {
  i32 total = 0;
#pragma unroll
  for (u32 part = 0; part <= kAfter; ++part) total += counts[part][bin];
  return total;
}

// Replaces each count by the first row of the assignments that it counts, and writes the offsets.
TS_INLINE void find_first_rows(const RouteArguments& call, Counts& counts) {
  constexpr u32 kOwnBins = (kBins + kThreads - 1) / kThreads;
  __shared__ i32 warp_totals[WARPS];
  const u32 first = threadIdx.x * kOwnBins;
  const u32 end = smaller(first + kOwnBins, kBins);
  i32 own = 0;
#pragma unroll 1
  for (u32 bin = first; bin < end; ++bin) own += total_of(counts, bin);
  i32 row = inclusive_scan(own) - own;
  if (lane() == kWarpLanes - 1) warp_totals[warp()] = row + own;
  __syncthreads();
#pragma unroll
  for (u32 other = 0; other < WARPS; ++other) row += other < warp() ? warp_totals[other] : 0;

#pragma unroll 1
  for (u32 bin = first; bin < end; ++bin) {
#pragma unroll
    for (u32 part = 0; part <= kAfter; ++part) {
      const i32 count = counts[part][bin];
      counts[part][bin] = row;
      row += count;
    }
    if (blockIdx.x == 0 && bin < EXPERTS) call.offsets[bin] = row;
  }
}

// A warp goes through its assignments in order. Of the lanes that have the same bin, the lowest takes the
// rows.
TS_INLINE void place_assignments(const RouteArguments& call, u32 begin, i32 (&next_rows)[kBins]) {
  const u32 end = smaller(begin + (1U << call.warp_shift), call.assignments);
#pragma unroll 1
  for (u32 first = begin; first < end; first += kWarpLanes) {
    const u32 assignment = first + lane();
    const bool exists = assignment < end;
    const i32 bin = exists ? bin_of(id_of(call, assignment), EXPERTS) : EXPERTS;
    const u32 peers = lanes_with<EXPERTS>(bin);
    const i32 rank = __popc(peers & ((1U << lane()) - 1));
    const i32 taken = rank == 0 ? atomicAdd(&next_rows[bin], static_cast<i32>(__popc(peers))) : 0;
    const i32 row = read_lane(taken, __popc(~peers & (peers - 1))) + rank;
    if (exists) record_row<EXPERTS, TOP_K>(call, assignment, bin, row);
  }
}

TS_INLINE void route_chunk(const RouteArguments& call) {
  __shared__ Counts counts;
  for (u32 i = threadIdx.x; i < (kAfter + 1) * kBins; i += kThreads) counts[i / kBins][i % kBins] = 0;
  __syncthreads();
  wait_for_previous_kernel();
  const u32 begin = blockIdx.x * WARPS << call.warp_shift;
  count_assignments(call, begin, counts);
  __syncthreads();
  if (call.pass == RoutePass::count) {
    for (u32 bin = threadIdx.x; bin < kBins; bin += kThreads)
      call.chunk_counts[blockIdx.x * kBins + bin] = total_of(counts, bin);
    return;
  }
  find_first_rows(call, counts);
  __syncthreads();
  place_assignments(call, begin + (warp() << call.warp_shift), counts[kFirstWarp + warp()]);
}

extern "C" __global__ void __launch_bounds__(kThreads) moe_route(const RouteArguments call) {
  let_next_kernel_start();
#if defined(SCALE_GROUP)
  if (blockIdx.x >= call.chunks) {
    wait_for_previous_kernel();
    return quantize_row<ELEMENT, HIDDEN, SCALE_GROUP, kThreads>(call, blockIdx.x - call.chunks);
  }
#endif
  if (call.assignments <= kFewAssignments) return route_few(call);
  route_chunk(call);
}

}  // namespace tilesweep::moe
