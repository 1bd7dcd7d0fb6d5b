// What the kernels can say about tables, which configs/ alone cannot.
#pragma once

#include <optional>
#include <vector>

#include "configs/names.h"
#include "configs/table.h"
#include "families/user_kernel.h"

namespace tilesweep {

// The validator's KernelRules: unknown, missing and illegal parameters and fields, and a stale kernel hash.
std::optional<std::vector<Finding>> check_bundled_kernels(const Table& table, const TableName& name);
// The same for a user's kernel, and its constraints on the shape. Gives nothing for another family's table.
std::optional<std::vector<Finding>> check_user_kernel(const UserKernel& kernel, const Table& table,
                                                      const TableName& name);

}  // namespace tilesweep
