// Which group each row of a grouped call belongs to. The results depend only on the arguments.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "families/call.h"

namespace tilesweep {

// Each group's end row when `rows` are routed as a mixture-of-experts layer routes them: the busiest groups
// get several times the mean, and one in 16 gets none.
std::vector<std::int32_t> uneven_routing(std::int64_t rows, std::int64_t groups);

// The same when each token draws `top_k` different groups, of which some are several times as popular as
// others. So one token is one row in each of `top_k` groups.
std::vector<std::int32_t> top_k_routing(std::int64_t rows, std::int64_t groups, int top_k);

// Whichever of those suits the call.
std::vector<std::int32_t> routing_for(const Call& call);

// Operands::a_rows, or nothing unless the call gathers. A group's tokens ascend, and spread over the batch.
std::vector<std::int32_t> gathered_rows(const Call& call, std::span<const std::int32_t> ends);

// As many routings as fit with no group in common, one after another. Each has the group sizes of `ends`, in
// the same order. If more than half of the groups have rows, it is `ends` alone.
std::vector<std::int32_t> disjoint_routings(std::span<const std::int32_t> ends);

// How many groups have rows.
std::size_t groups_in_use(std::span<const std::int32_t> ends);

}  // namespace tilesweep
