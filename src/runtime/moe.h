// Runs the calls that an MoE layer is made of. Each has at least one token.
#pragma once

#include <span>

#include "families/moe/layer.h"
#include "runtime/context.h"

namespace tilesweep {

// After a thread's first call with these sizes, it takes no lock and allocates nothing.
void launch_moe(const moe::LayerRequest& request, const StreamScope& scope);

// Loads what the layers need for every number of tokens up to their own.
void warm_up_moe(std::span<const moe::LayerRequest> requests, const StreamScope& scope);

nlohmann::json explain_moe(const moe::LayerRequest& request, const StreamScope& scope);

}  // namespace tilesweep
