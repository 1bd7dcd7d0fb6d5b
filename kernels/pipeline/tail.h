// A pipeline's tail handler. This file compiles as host code and as device code.
#pragma once

#include "kernels/common/basics.h"

#if defined(__CUDACC__) || defined(__HIPCC_RTC__) || defined(__HIP__)
#define TS_INVALID_TAIL() __builtin_unreachable()
#else
#include <stdexcept>
#define TS_INVALID_TAIL() throw std::invalid_argument("the pipeline has no such tail number")
#endif

namespace tilesweep {

// The shape of a K loop.
struct Tail {
  bool has_hot_loop;
  int number;  // The prefetched tiles left to drain when the hot loop ends.
};

// The same two values as compile-time constants.
template <bool HasHotLoop, int Number>
struct StaticTail {
  static constexpr bool kHasHotLoop = HasHotLoop;
  static constexpr int kNumber = Number;
};

// For a pipeline whose hot loop takes `Depth` K tiles in each iteration, and runs while more than that many
// remain.
template <int Depth>
struct TailHandler {
  static constexpr int kDepth = Depth;

  // `k_tiles` is at least 1.
  static TS_INLINE constexpr Tail of(int k_tiles) { return {k_tiles > Depth, (k_tiles - 1) % Depth + 1}; }

  // Returns `function(StaticTail<tail.has_hot_loop, tail.number>{})`.
  template <int Number = 1, typename Function>
  static TS_INLINE auto dispatch(Tail tail, Function&& function) {
    if constexpr (Number < Depth) {
      if (tail.number != Number) return dispatch<Number + 1>(tail, function);
    } else {
      if (tail.number != Number) TS_INVALID_TAIL();
    }
    if (tail.has_hot_loop) return function(StaticTail<true, Number>{});
    return function(StaticTail<false, Number>{});
  }
};

}  // namespace tilesweep
