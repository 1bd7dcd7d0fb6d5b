#include "export/file_bounds.h"

#include <algorithm>

#include "configs/bounds.h"
#include "support/arithmetic.h"

namespace tilesweep {

Bounds file_bounds(const FamilyResults& family, const PointList& points, const Bounds& family_bounds) {
  // These are what another loader asks for.
  if (family_bounds != standard_bounds() || family.library() != Library::tilesweep) return family_bounds;

  std::vector<Bucket> finished;
  std::set<std::int64_t> bounds;
  for (const MeasuredPoint* point : points) {
    for (const Bucket& bucket : point->buckets) {
      finished.push_back(bucket);
      if (bucket.low > 1) bounds.insert(bucket.low - 1);
      if (bucket.high != kUnbounded) bounds.insert(bucket.high);
    }
  }
  const auto add_unless_finished = [&](std::int64_t m) {
    if (std::ranges::none_of(finished, [m](const Bucket& bucket) { return bucket.holds(m); }))
      bounds.insert(m);
  };
  const bool fine = family.kernels->has_fine_estimates();
  for (const std::int64_t bound : fine ? fine_bounds() : family_bounds) add_unless_finished(bound);
  Bounds without_points(bounds.begin(), bounds.end());
  if (!fine) return without_points;

  // A winner's tiles are whole multiples of 8 rows, and may cover no more than its own M.
  for (const MeasuredPoint* point : points) {
    if (point->winner && point->problem.m > 8) add_unless_finished(round_up(point->problem.m, 8));
  }
  // With more points than this, every bucket is near one even without a bound at each.
  constexpr std::size_t kMostBounds = 320;
  return bounds.size() <= kMostBounds ? Bounds(bounds.begin(), bounds.end()) : without_points;
}

}  // namespace tilesweep
