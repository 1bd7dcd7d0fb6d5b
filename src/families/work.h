#pragma once

#include "families/operation.h"

namespace tilesweep {

// Of a problem that may come from a database. A user's kernel is not at hand there, so it counts as a
// manifest's product if it has that key. Otherwise its work is unknown, and zero.
Work work_of(const Problem& problem);

}  // namespace tilesweep
