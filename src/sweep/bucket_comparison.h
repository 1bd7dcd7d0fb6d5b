// A bucket is searched at its top. Then the configs that could serve all of it are compared across it.
#pragma once

#include <span>
#include <vector>

#include "sweep/final_round.h"
#include "sweep/layers.h"

namespace tilesweep {

// The configs that could lose least over a bucket, the winner at its top first. `neighbours` are the searches
// of the buckets on each side.
std::vector<Config> bucket_candidates(const LayerBucket& bucket, const SearchHistory& top,
                                      std::span<const SearchHistory* const> neighbours);

// Times the candidates in turn at one point. The first, and any that beats it, is checked up to `level`.
void compare_at(SearchHistory& point, std::span<const Config> candidates, Checked level, Measurer& measurer,
                const Notify& notify);

// Where to split a bucket whose two ends have different winners, each clearly slower at the other end.
std::optional<std::int64_t> crossover(const LayerBucket& bucket, const SearchHistory& low,
                                      const SearchHistory& top);

// The first candidate, and those that beat it at one of the points, or are right where it failed.
std::vector<Config> shortlist(std::span<const Config> candidates, std::span<SearchHistory* const> points);

}  // namespace tilesweep
