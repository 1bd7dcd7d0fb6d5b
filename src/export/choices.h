// The config that each range of M gets, from measurements or else from an estimate.
#pragma once

#include <set>
#include <vector>

#include "export/family_results.h"
#include "export/segments.h"

namespace tilesweep {

using PointList = std::vector<const MeasuredPoint*>;

// The configs that were wrong or crashed at any of the points.
std::set<ConfigId> faulty_configs(const PointList& points);

// A segment for each bucket, with the config that loses least over its points, or with none.
Segments measured_segments(const Database& database, FamilyResults& family, const PointList& points,
                           const std::set<ConfigId>& barred, const Bounds& bounds);

// Gives each segment that has no config the cost model's pick for its bucket, or failing that the config of
// the nearest segment that has one. Segments stay empty only if neither exists.
Segments with_estimates(const Segments& segments, FamilyResults& family, const PointList& points,
                        const std::set<ConfigId>& barred, const Bounds& bounds);

// What the family's default file should hold. A user's kernel gets the config that loses least over all of
// `points`, if possible of those that never failed.
Segments default_segments(const FamilyResults& family, const PointList& points, const Bounds& bounds);

}  // namespace tilesweep
