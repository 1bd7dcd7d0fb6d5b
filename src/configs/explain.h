#pragma once

#include <string>

#include "configs/tree.h"

namespace tilesweep {

// Lines that give the file, the key and the config that a query got, and the reason for each.
// `file` is how to name the table, and `caveat` why it does not count as tuned here.
std::string explain_choice(const TableQuery& query, const TableChoice& choice, const std::string& file,
                           const std::string& caveat = {});
// Parts of that text.
std::string explanation_line(std::string_view label, const std::string& text);
std::string explain_config(const nlohmann::json& config);

}  // namespace tilesweep
