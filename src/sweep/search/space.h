#pragma once

#include <vector>

#include "families/family.h"
#include "sweep/search/surrogate.h"

namespace tilesweep {

// The configs that a search may try, in the cost model's order or, with no model, in a fixed random one.
// Unless `whole`, a large space is cut to the part that the model likes best.
std::vector<Config> ranked_configs(const Family& family, const Call& call, const DeviceInfo& device,
                                   bool whole);

// The place of the config's kernel in Family::spaces.
int kernel_index(const Family& family, const Config& config);

// Everything about a candidate but its program.
Candidate describe_candidate(const Family& family, const Config& config, const Call& call,
                             const DeviceInfo& device);

}  // namespace tilesweep
