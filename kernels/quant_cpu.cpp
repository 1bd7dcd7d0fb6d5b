// Quantises rows, or 1x128 groups, to FP8 or INT8 on the CPU.
//
// Macros: INPUT, OUTPUT and BLOCK_SIZE_M.
#include "kernels/quant/cpu.h"

namespace tilesweep::quant {
namespace {

void quantize_row(const Arguments& call, i64 row) {
  const INPUT* x = static_cast<const INPUT*>(call.x) + row * call.x_stride;
  OUTPUT* q = static_cast<OUTPUT*>(call.q) + row * call.q_stride;
  for (u32 segment = 0; segment < call.segments; ++segment) {
    const u32 column = segment * call.segment_width;
    const u32 width = width_of_segment(call, segment);
    const float scale = scale_for<OUTPUT>(amax_of(x + column, width));
    quantize_with(scale, x + column, q + column, width);
    call.scales[row * call.segments + segment] = scale;
  }
}

}  // namespace

// Each thread calls this. They claim blocks of rows from a shared counter that starts at 0.
extern "C" void quant_cpu(void** arguments) {
  const Arguments& call = *static_cast<const Arguments*>(arguments[0]);
  i64* next_row = static_cast<i64*>(arguments[1]);
  const auto claim = [&] { return __atomic_fetch_add(next_row, BLOCK_SIZE_M, __ATOMIC_RELAXED); };
  for (i64 top = claim(); top < call.rows; top = claim()) {
    for (i64 row = top; row < top + BLOCK_SIZE_M && row < call.rows; ++row) quantize_row(call, row);
  }
}

}  // namespace tilesweep::quant
