// What the bundled families can say about tables, which configs/ alone cannot.
#pragma once

#include <optional>
#include <vector>

#include "configs/names.h"
#include "configs/table.h"

namespace tilesweep {

// Whether the table is for tilesweep's kernels. AITER has tables for its own under the same family names.
bool is_own_table(const Table& table, const TableSet& set);

// The validator's KernelRules: unknown, missing and illegal parameters and fields, and a stale kernel hash.
std::optional<std::vector<Finding>> check_bundled_kernels(const Table& table, const TableName& name);

}  // namespace tilesweep
