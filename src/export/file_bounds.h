#pragma once

#include "export/choices.h"

namespace tilesweep {

// The bounds of one file when the user names none: those of the buckets that `tune` finished, and around them
// the family's. A bundled GPU kernel's time jumps with each tile height and wave, so a config says little
// about another M. Its other ranges are therefore as fine as the library's own choice with no table.
Bounds file_bounds(const FamilyResults& family, const PointList& points, const Bounds& family_bounds);

}  // namespace tilesweep
