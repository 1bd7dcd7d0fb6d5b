#pragma once

#include "export/export.h"
#include "export/family_results.h"

namespace tilesweep {

// Adds one family's files in vLLM's or SGLang's format to the plan: a key for each measured M, and the keys
// that the folder already has for other M.
void plan_nearest_family(const Database& database, FamilyResults& family, Library library,
                         const ExportRequest& request, ExportPlan& plan);

}  // namespace tilesweep
