#pragma once

#include <string>

#include "configs/tree.h"

namespace tilesweep {

// Lines that give the file, the key and the config that a query got, and the reason for each.
std::string explain_choice(const TableQuery& query, const TableChoice& choice);

}  // namespace tilesweep
