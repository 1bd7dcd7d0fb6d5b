// The validator's rules that need only one table. Each appends to `findings`.
#pragma once

#include <vector>

#include "configs/table.h"

namespace tilesweep {

// Ranges of M that no key serves, and keys that others hide.
void check_coverage(const Table& table, std::vector<Finding>& findings);
// For a kernel whose parameters we do not know: the schema, and parameters that only some buckets have.
void check_parameters(const Table& table, std::vector<Finding>& findings);

}  // namespace tilesweep
