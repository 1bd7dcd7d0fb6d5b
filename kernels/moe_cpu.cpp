// The routing and the weighted sum of an MoE layer on the CPU: see moe/definition.h.
//
// Macros: ID, ELEMENT, WEIGHT, EXPERTS, TOP_K and HIDDEN.
#include "kernels/moe/definition.h"

namespace tilesweep::moe {

extern "C" void moe_route(void** arguments) {
  const auto& call = *static_cast<const RouteArguments*>(arguments[0]);
  const auto bin = [&](u32 assignment) {
    return bin_of(static_cast<const ID*>(call.ids)[assignment], EXPERTS);
  };
  i32 next_rows[EXPERTS + 2] = {};
  for (u32 i = 0; i < call.assignments; ++i) ++next_rows[bin(i) + 1];
  for (int expert = 0; expert < EXPERTS; ++expert)
    call.offsets[expert] = next_rows[expert + 1] += next_rows[expert];
  for (u32 i = 0; i < call.assignments; ++i) record_row<EXPERTS, TOP_K>(call, i, bin(i), next_rows[bin(i)]++);
}

extern "C" void moe_sum(void** arguments) {
  constexpr i64 kColumns = 1024;  // At a time.
  const auto& call = *static_cast<const SumArguments*>(arguments[0]);
  for (i64 token = 0; token < call.tokens; ++token) {
    for (i64 first = 0; first < HIDDEN; first += kColumns) {
      const i64 count = HIDDEN - first < kColumns ? HIDDEN - first : kColumns;
      float sums[kColumns] = {};
      for (i64 i = token * TOP_K; i < (token + 1) * TOP_K; ++i) {
        if (call.rows[i] == kDropped) continue;
        const float weight = to_float(static_cast<const WEIGHT*>(call.weights)[i]);
        const ELEMENT* const row =
            static_cast<const ELEMENT*>(call.outputs) + i64{call.rows[i]} * HIDDEN + first;
        for (i64 j = 0; j < count; ++j) sums[j] += weight * to_float(row[j]);
      }
      ELEMENT* const y = static_cast<ELEMENT*>(call.y) + token * call.ldy + first;
      for (i64 j = 0; j < count; ++j) y[j] = from_float<ELEMENT>(sums[j]);
    }
  }
}

}  // namespace tilesweep::moe
