// The portable GEMM's parameters, and all that follows from them.
#pragma once

#include <optional>

#include "families/fields.h"
#include "families/gemm/format.h"
#include "families/portable/target.h"

namespace tilesweep::portable {

// A config by name; docs/hardware.md says what each parameter means.
struct Tiling {
  int block_m = 64;
  int block_n = 64;
  int block_k = 128;
  int stages = 2;
  int warps = 4;
  int warps_k = 1;
  int splits = 1;
  int group_size_m = 8;
  int dynamic = 0;

  static const Fields<Tiling>& fields();
};

// Whether every row of A and W is made of whole, aligned chunks.
bool rows_aligned(const GemmFormat& format, const Call& call);

Variant variant_of(const Tiling& tiling, const GemmFormat& format, bool aligned);

std::optional<ConfigError> check_tiling(const Tiling& tiling, const GemmFormat& format, const Target& target);

// How one call's work divides under a tiling.
struct Partition {
  Partition(const Tiling& tiling, const Call& call);

  std::int64_t tiles_m;  // For a grouped call, the most that any routing can need.
  std::int64_t tiles_n;
  int k_tiles;
  int splits;  // No more than there are K tiles.
};

}  // namespace tilesweep::portable
