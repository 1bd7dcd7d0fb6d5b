// What vLLM's and SGLang's Triton kernels need of a config.
#pragma once

#include <vector>

#include "configs/nearest/nearest_table.h"

namespace tilesweep {

// Why a launch with this entry's config would fail or give wrong numbers. Files that the libraries keep for
// other kernels than the fused MoE and the block-scaled GEMM have no such rules.
std::vector<Finding> launch_faults(const NearestTable& table, const NearestTable::Entry& entry);

}  // namespace tilesweep
