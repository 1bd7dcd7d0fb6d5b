#pragma once

#include "families/family.h"

namespace tilesweep::silu_mul {

// SILU_MUL: D[M,K] = silu(gate) * up, from X[M,2K]. The gate is the first half of each row. With the field
// layout=interleaved it is the even columns instead.
const Family& family();

inline bool is_interleaved(const Call& call) { return call.own_fields[0] != 0; }

// The kernel "generic", of kernels/silu_mul.cu.
std::shared_ptr<const Kernel> make_kernel();

}  // namespace tilesweep::silu_mul
