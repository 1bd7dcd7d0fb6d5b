// The portable GEMM's compile-time settings, from the macros that src/families/portable/program.cpp writes.
#pragma once

#include "kernels/common/gemm_traits.h"
#include "kernels/portable/layout.h"

namespace tilesweep::portable {

using Gemm = TS_GEMM_TRAITS;

constexpr bool kClustered = TS_CLUSTERED;  // K is split across the CTAs of a cluster.
constexpr bool kLaunchControl = TS_LAUNCH_CONTROL;
constexpr bool kStoreQuads = TS_STORE_QUADS;  // Four neighbouring outputs can be written at once.
constexpr Variant kVariant{TS_BLOCK_M, TS_BLOCK_N,
                           TS_SLICES,  TS_STAGES,
                           TS_WARPS,   TS_WARPS_K,
                           Gemm::kFp8, Gemm::kBlockScaled,
                           TS_ALIGNED, (Gemm::kGated ? 2 : 1) * packed_registers(Gemm::kFormat)};

// Returns `value`, but hides its origin from the optimiser. Otherwise it would hoist every constant-offset
// address into a register of its own, or branch around a load that may duplicate another.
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

// The row of a block, and the 16-byte chunk of a K step, that a lane addresses when its warp reads a
// fragment.
struct FragmentSource {
  int row;
  int chunk;
};

// A position in a block of D. A lane's accumulator `i` lies at its `lane_origin` plus
// `accumulator_offset(i)`.
struct Coordinate {
  int m;
  int n;
};

}  // namespace tilesweep::portable
