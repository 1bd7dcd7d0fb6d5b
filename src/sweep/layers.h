// A layer's table has one config for each bucket of M. Its search runs at the bucket's top, and then the
// configs that could serve the bucket are compared across it.
#pragma once

#include <span>
#include <vector>

#include "configs/buckets.h"
#include "sweep/finals.h"

namespace tilesweep {

// The buckets that are tuned. Those of a grouped layer end where its rows in all outgrow any batch.
std::vector<Bucket> layer_buckets(const Problem& layer, const Bounds& bounds);

// The values of M, other than its top, at which a bucket's rivals are compared: the middle, then the low end.
std::vector<std::int64_t> inner_points(const Bucket& bucket);

// The configs that could lose least over bucket `index`. `tops` has the search at each bucket's top.
std::vector<Config> choose_rivals(std::span<const Ledger* const> tops, std::size_t index,
                                  const Bucket& bucket);

// Checks the rivals at one point, on all-positive data too if `all_sets`, and times them in turn.
void compare_rivals(Ledger& point, std::span<const Config> rivals, bool all_sets, Measurer& measurer,
                    const Notify& notify);

}  // namespace tilesweep
