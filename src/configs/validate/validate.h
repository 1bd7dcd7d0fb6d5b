#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <vector>

#include "configs/names.h"
#include "configs/table.h"

namespace tilesweep {

struct Validation {
  std::vector<Finding> findings;  // By file and line.
  int tables = 0;
  int skipped = 0;  // Other JSON files.

  int count(Severity severity) const;
};

// Checks a table's configs against its kernels, or gives nothing if it does not know them.
using KernelRules = std::function<std::optional<std::vector<Finding>>(const Table&, const TableName&)>;

// Checks the files, and the tables under the folders. Throws UsageError if a path cannot be searched.
Validation validate_tables(const std::vector<std::filesystem::path>& paths,
                           const KernelRules& kernel_rules = {});

}  // namespace tilesweep
