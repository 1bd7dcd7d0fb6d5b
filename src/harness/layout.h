// The shapes and sizes of a call's operands.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "families/call.h"
#include "kernels/harness/jobs.h"
#include "support/arithmetic.h"

namespace tilesweep {

// Every operand starts at a multiple of this, or one element later if the call says that it is unaligned.
inline constexpr std::size_t kOperandAlignment = 1024;
// How much memory before and after an output must stay as it was.
inline constexpr std::size_t kGuardBytes = std::size_t{32} << 10;

// One operand. A call that lacks it has no rows.
struct Extent {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t stride = 0;
  DType dtype = DType::fp32;
  bool aligned = true;

  std::int64_t cells() const { return rows * columns; }
  std::size_t skew() const { return aligned ? 0 : dtype_bytes(dtype); }
  std::size_t bytes() const { return rows * stride * dtype_bytes(dtype); }
  // The memory to set aside for it.
  std::size_t room() const { return round_up(skew() + bytes(), kOperandAlignment); }
  harness::Matrix at(const void* data) const {
    return {const_cast<void*>(data), rows, columns, stride, static_cast<harness::Type>(dtype)};
  }
};

struct OperandLayout {
  OperandLayout(const Operation& operation, const Call& call);

  Extent a;
  Extent w;
  Extent bias;
  Extent a_scale;
  Extent w_scale;
  Extent d;
  Extent d_scale;
};

// The extent that holds `scales` and what a vendor's library reads beyond them.
Extent padded_scales(const Extent& scales);

// About the most device memory that a Testbed for the call takes. It cannot overflow.
double testbed_bytes(const Operation& operation, const Call& call);

// Each group's end row when `rows` are routed as a mixture-of-experts layer routes them: the busiest groups
// get several times the mean, and one in 16 gets none.
std::vector<std::int32_t> uneven_routing(std::int64_t rows, std::int64_t groups);

}  // namespace tilesweep
