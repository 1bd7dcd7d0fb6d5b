// What tilesweep_get_configs answers: any family's configs, for a caller that launches the kernel itself.
#pragma once

#include <string>

#include "tilesweep.h"

namespace tilesweep {

// The JSON text that tilesweep.h describes. Throws UsageError for a bad query, and TableError if the table is
// missing, broken or another library's.
std::string config_ranges(const tilesweep_config_query* query);

}  // namespace tilesweep
