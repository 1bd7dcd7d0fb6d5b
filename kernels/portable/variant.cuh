// The portable GEMM's compile-time settings, from the macros that src/families/portable/program.cpp writes.
#pragma once

#include "kernels/common/element.h"
#include "kernels/portable/layout.h"

namespace tilesweep::portable {

constexpr bool kHalf = TS_HALF;  // 16-bit values are fp16, not bf16.
constexpr bool kRowScaled = TS_ROW_SCALED;
constexpr bool kBlockScaled = TS_BLOCK_SCALED;
constexpr bool kFp8 = kRowScaled || kBlockScaled;
constexpr bool kGrouped = TS_GROUPED;
constexpr bool kBias = TS_BIAS;
constexpr bool kClustered = TS_CLUSTERED;  // K is split across the CTAs of a cluster.
constexpr bool kLaunchControl = TS_LAUNCH_CONTROL;
constexpr bool kStoreQuads = TS_STORE_QUADS;  // Four neighbouring outputs can be written at once.
constexpr Variant kVariant{TS_BLOCK_M, TS_BLOCK_N, TS_SLICES,    TS_STAGES, TS_WARPS,
                           TS_WARPS_K, kFp8,       kBlockScaled, TS_ALIGNED};

#if TS_HALF
using Output = Fp16;
#else
using Output = Bf16;
#endif

// The same value, but the optimiser cannot see where it came from. It would otherwise fold constants into an
// address early and keep every result in a register, or branch around a load that may repeat another.
TS_INLINE int opaque(int value) {
#if defined(__HIP__)
  asm("" : "+v"(value));
#else
  asm("" : "+r"(value));
#endif
  return value;
}

struct alignas(kChunkBytes) Chunk {
  u32 words[4];
};

// The row of a block, and the chunk of a step, that a lane names when a warp reads a fragment.
struct Source {
  int row;
  int chunk;
};

// In a block of D. A lane's sum `i` belongs at its `first_place` plus `sum_offset(i)`.
struct Place {
  int m;
  int n;
};

}  // namespace tilesweep::portable
