// What a run reports of each problem. It agrees with the database, and with what an export of that writes.
#pragma once

#include <list>
#include <map>

#include "sweep/histories.h"
#include "sweep/layer_plan.h"

namespace tilesweep {

// Adds one kind of device's outcomes and unreached problems. `plans` are those of the layers that the run
// came to, and `earlier` the winners from before it.
void add_outcomes(const TuneRequest& request, const Histories& histories, const std::list<LayerPlan>& plans,
                  const std::map<Problem, Winner>& earlier, TuneReport& report);

}  // namespace tilesweep
