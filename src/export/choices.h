// The config that each range of M gets, from measurements or else from an estimate.
#pragma once

#include <map>
#include <set>
#include <vector>

#include "export/family_results.h"
#include "export/segments.h"

namespace tilesweep {

using PointList = std::vector<const MeasuredPoint*>;

// The configs that were wrong or crashed at any of the points.
std::set<ConfigId> faulty_configs(const PointList& points);

// The points of each group count.
std::map<std::int64_t, PointList> by_group_count(const PointList& points);

// A segment for each bucket, with the legal config that loses least over its points, or with none. It is
// estimated if its searches were all cut short.
Segments measured_segments(const Database& database, FamilyResults& family, const PointList& points,
                           const std::set<ConfigId>& banned, const Bounds& bounds);

// Gives each segment that has no config the cost model's pick for its bucket, or failing that the config of
// the nearest segment that has one. Segments stay empty only if neither exists.
Segments with_estimates(const Segments& segments, FamilyResults& family, const PointList& points,
                        const std::set<ConfigId>& banned, const Bounds& bounds);

// Whether the config is banned, or did not run at one of the points.
bool has_failed(ConfigId id, const PointList& points, const std::set<ConfigId>& banned);

// The default file of a kernel that has no built-in defaults: the config that loses least over all of
// `points`, if possible of those that never failed and are legal at every M of `layer`.
Segments measured_default(const Database& database, FamilyResults& family, const PointList& points,
                          const Problem& layer);

}  // namespace tilesweep
