// The validator's rules for vLLM's and SGLang's files.
#pragma once

#include <filesystem>
#include <vector>

#include "configs/nearest/nearest_table.h"

namespace tilesweep {

// Appends what is wrong with the table's name, folder, keys and configs. `path` is absolute.
void check_nearest_table(const NearestTable& table, const std::filesystem::path& path,
                         std::vector<Finding>& findings);

}  // namespace tilesweep
