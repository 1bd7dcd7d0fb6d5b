#pragma once

#include <cstddef>

#include "families/workload.h"

namespace tilesweep {

// Part `index` of `count` parts of about equal cost. All M of one N x K fall in the same part, and the
// division depends neither on the host nor on the order of the problems.
Workload shard_of(Workload workload, std::size_t index, std::size_t count);

}  // namespace tilesweep
