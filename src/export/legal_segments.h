// A key must not serve an M at which its config breaks a constraint of the user's manifest.
#pragma once

#include "export/choices.h"

namespace tilesweep {

// Gives each segment whose config is illegal at some M of `layer` another, as an estimate: that of the
// nearest segment if it will do, and else one that has not failed. If no config is legal over the segment, it
// is split where the constraints say. If they change too often for that, it is left with no config.
Segments with_legal_configs(const Segments& segments, FamilyResults& family, const PointList& points,
                            const std::set<ConfigId>& banned, const Problem& layer);

// A default file serves every N and K, which cannot all be tested. This is the one layer that is.
Problem layer_for_default(const FamilyResults& family, const PointList& points);

}  // namespace tilesweep
