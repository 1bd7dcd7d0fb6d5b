// The validator's rules about where tables lie and what they are called.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "configs/finding.h"
#include "configs/names.h"

namespace tilesweep {

struct TablePlace {
  std::string file;
  std::optional<TableName> name;
  bool in_table_folder = false;
};

// Finds the tables that no loader opens: for their name, their folder or a missing default file.
void check_placement(const std::vector<TablePlace>& tables, std::vector<Finding>& findings);

}  // namespace tilesweep
