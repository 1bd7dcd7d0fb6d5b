#pragma once

#include "export/export.h"
#include "export/family_results.h"

namespace tilesweep {

// Adds one family's files to the plan, each combined with what the tree already holds.
void plan_family(const Database& database, FamilyResults& family, const ExportRequest& request,
                 ExportPlan& plan);

}  // namespace tilesweep
