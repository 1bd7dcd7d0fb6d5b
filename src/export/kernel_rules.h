// What the bundled families can say about tables, which configs/ alone cannot.
#pragma once

#include <optional>
#include <vector>

#include "configs/names.h"
#include "configs/table.h"

namespace tilesweep {

// The validator's KernelRules: unknown, missing and illegal parameters and fields, and a stale kernel hash.
std::optional<std::vector<Finding>> check_bundled_kernels(const Table& table, const TableName& name);

}  // namespace tilesweep
