// Where the harness puts a call's operands.
#pragma once

#include <cstddef>

#include "families/operation.h"

namespace tilesweep {

// Every operand starts at a multiple of this, or one element later if the call says that it is unaligned.
inline constexpr std::size_t kOperandAlignment = 1024;
// How much memory before and after an output must stay as it was.
inline constexpr std::size_t kGuardBytes = std::size_t{32} << 10;

// How far past such a multiple the operand starts.
inline std::size_t skew_of(const Extent& extent) {
  return extent.aligned ? 0 : ceil_div(dtype_bits(extent.dtype), 8);
}

// The memory to set aside for it.
inline std::size_t room_for(const Extent& extent) {
  return round_up(skew_of(extent) + extent.bytes(), kOperandAlignment);
}

// The operand and what may be read beyond it. A vendor's library reads scales in whole tiles of 4 x 4.
Extent padded_extent(const Operand& operand);

// How far apart an operand's copies lie. Those of packed weights start at a record.
std::size_t rotation_step(const Operand& operand);

// About the most device memory that a Testbed for the call takes. It cannot overflow.
double testbed_bytes(const Operation& operation, const Call& call);

}  // namespace tilesweep
