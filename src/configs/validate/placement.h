// The validator's rules about where tables lie and what they are called.
#pragma once

#include <filesystem>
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

// Whether a file outside gemm/ belongs to another of AITER's operations, such as conv/. Their loaders use
// M_LEQ keys too, but with other bounds, other names and keys of their own.
bool has_own_loader(const std::filesystem::path& path);

// Finds the tables that no loader opens: for their name, their folder or a missing default file.
void check_placement(const std::vector<TablePlace>& tables, std::vector<Finding>& findings);

}  // namespace tilesweep
