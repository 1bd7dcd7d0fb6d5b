#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "store/database.h"

namespace tilesweep {

// What the report shows: an array with a section for each device, family and ProblemVariant.
nlohmann::json report_sections(const Database& database, Selection selection);

// One page that holds the sections, its style and its script, and loads nothing.
std::string report_html(const nlohmann::json& sections);

}  // namespace tilesweep
