// What the routing and the weighted sum of an MoE layer compute, and what the host hands them. This file
// compiles on both sides.
//
// An assignment is one entry of topk_ids, and is numbered token * top_k + j. Routing sorts the assignments by
// their expert, and keeps those of one expert in order. An assignment's place is then its row in both
// products.
#pragma once

#include "kernels/common/element.h"

namespace tilesweep::moe {

constexpr int kWarpLanes = 32;  // An AMD wave of 64 counts as two.
constexpr int kSumThreads = 128;
constexpr int kDropped = -1;  // The row of an assignment whose id names no expert.

// A block of the routing kernel places one chunk of the assignments, and needs every chunk's counts for that.
enum class RoutePass : i32 {
  alone,  // Each block counts all the chunks itself.
  count,  // It writes its own chunk's counts, and nothing else.
  place,  // It reads those of the other chunks.
};

struct RouteArguments {
  const void* ids;
  i32* offsets;       // Each expert's end row.
  i32* tokens;        // Each row's token. Dropped assignments come after the last expert's rows.
  i32* rows;          // Each assignment's row.
  i32* chunk_counts;  // [chunks][experts + 1]
  u32 assignments;
  u32 chunks;
  u32 warp_shift;  // Each warp of a block takes 2 to this power of its chunk's assignments.
  RoutePass pass;
  // Each block after the first `chunks` quantises a row of x.
  const void* x;
  i64 ldx;
  void* x_quantized;
  float* x_scales;
};

struct SumArguments {
  const void* outputs;  // Of the experts: a dense row for each assignment.
  const i32* rows;
  const void* weights;
  void* y;
  i64 ldy;
  i64 tokens;
};

// An assignment's expert, or `experts` if it is dropped.
template <typename Id>
TS_INLINE i32 bin_of(Id id, i32 experts) {
  return id >= 0 && id < experts ? static_cast<i32>(id) : experts;
}

template <int Experts, int TopK>
TS_INLINE void record_row(const RouteArguments& call, u32 assignment, i32 bin, i32 row) {
  call.tokens[row] = static_cast<i32>(assignment / TopK);
  call.rows[assignment] = bin < Experts ? row : kDropped;
}

}  // namespace tilesweep::moe
