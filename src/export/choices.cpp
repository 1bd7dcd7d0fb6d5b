#include "export/choices.h"

#include <algorithm>
#include <limits>

#include "support/error.h"
#include "support/parallel.h"

namespace tilesweep {
namespace {

// When the best finalist loses more than this over a bucket, a config that was a finalist nowhere may beat
// it.
constexpr double kCloseEnough = 1.05;

nlohmann::json pooled_config(const ConfigPool& pool, ConfigId id) {
  const Document document = parse_document(pool.text(id));
  if (!document.root.is_object()) throw UsageError("the database holds a config that is not a JSON object");
  return document.root;
}

// The config that loses least over the points, of those that can serve the whole range. Screened configs are
// read only if no finalist loses as little as `close_enough`.
std::optional<LeastLoss> best_for_range(const Database& database, FamilyResults& family,
                                        const PointList& points, std::set<ConfigId> banned,
                                        const Problem& layer, const Bucket& range, double close_enough) {
  const auto best_legal = [&](const PointList& list) {
    // A mean must not hide an M at which the user would have been better off with the vendor's library.
    if (family.vendor_default && !has_failed(*family.vendor_default, list, banned))
      banned.merge(slower_than(*family.vendor_default, list));
    if (family.constraints() == nullptr) return least_loss(list, banned, family.pool);
    std::set<ConfigId> measured;
    for (const MeasuredPoint* point : list) {
      for (const MeasuredPoint::Loss& loss : point->losses) measured.insert(loss.config);
    }
    for (const ConfigId id : measured) {
      if (!family.constraints()->allows(pooled_config(family.pool, id), layer, range)) banned.insert(id);
    }
    return least_loss(list, banned, family.pool);
  };
  const auto finalist = best_legal(points);
  if (finalist && finalist->mean_loss <= close_enough) return finalist;
  std::vector<MeasuredPoint> full;
  PointList list;
  full.reserve(points.size());
  for (const MeasuredPoint* point : points)
    list.push_back(&full.emplace_back(family.in_full(database, *point)));
  return best_legal(list);
}

// A point that was only compared is no search, and counts neither way.
bool is_cut_short(const PointList& points) {
  const auto any_with = [&](Effort least) {
    return std::ranges::any_of(
        points, [&](const MeasuredPoint* point) { return point->winner && point->effort >= least; });
  };
  return any_with(Effort::cut_short) && !any_with(Effort::searched);
}

// A tie goes to the higher segment: large tiles lose less at a small M than small tiles do at a large M.
nlohmann::json nearest_config(const Segments& segments, std::size_t index) {
  for (const bool estimated : {false, true}) {
    for (std::size_t distance = 1; distance < segments.size(); ++distance) {
      for (const std::size_t other : {index + distance, index - distance}) {
        if (other >= segments.size() || segments[other].estimated != estimated) continue;
        if (!segments[other].config.is_null()) return without_notes(segments[other].config);
      }
    }
  }
  return {};
}

}  // namespace

std::set<ConfigId> faulty_configs(const PointList& points) {
  std::set<ConfigId> faulty;
  for (const MeasuredPoint* point : points) faulty.insert(point->faulty.begin(), point->faulty.end());
  return faulty;
}

bool has_failed(ConfigId id, const PointList& points, const std::set<ConfigId>& banned) {
  const auto not_run = [&](const MeasuredPoint* point) { return std::ranges::count(point->not_run, id) > 0; };
  return banned.contains(id) || std::ranges::any_of(points, not_run);
}

std::map<std::int64_t, PointList> by_group_count(const PointList& points) {
  std::map<std::int64_t, PointList> lists;
  for (const MeasuredPoint* point : points) lists[point->problem.groups()].push_back(point);
  return lists;
}

Segments measured_segments(const Database& database, FamilyResults& family, const PointList& points,
                           const std::set<ConfigId>& banned, const Bounds& bounds) {
  std::map<std::size_t, PointList> by_bucket;
  for (const MeasuredPoint* point : points)
    by_bucket[bucket_index(bounds, point->problem.m)].push_back(point);
  Segments segments;
  for (const Bucket& bucket : buckets_of(bounds)) segments.push_back({bucket});
  for (const auto& [index, inside] : by_bucket) {
    Segment& segment = segments[index];
    const auto best = best_for_range(database, family, inside, banned, inside.front()->problem, segment.range,
                                     kCloseEnough);
    if (!best) continue;
    segment.config = pooled_config(family.pool, best->config);
    segment.estimated = is_cut_short(inside);
  }
  return segments;
}

Segments with_estimates(const Segments& segments, FamilyResults& family, const PointList& points,
                        const std::set<ConfigId>& banned, const Bounds& bounds) {
  const std::vector<Bucket> buckets = buckets_of(bounds);
  std::vector<std::size_t> gaps;
  for (std::size_t i = 0; i < segments.size(); ++i) {
    if (segments[i].config.is_null()) gaps.push_back(i);
  }
  // Each pick ranks a whole search space.
  std::vector<std::optional<Config>> picks(gaps.size());
  parallel_for(gaps.size(), [&](std::size_t gap) {
    const Bucket& bucket = buckets[bucket_index(bounds, segments[gaps[gap]].range.low)];
    const Problem& layer = points.back()->problem;
    picks[gap] =
        family.kernels->estimate(with_m(layer, std::min(bucket.top(), kMaxExtent / layer.rows_per_m())));
  });
  Segments filled = segments;
  for (std::size_t gap = 0; gap < gaps.size(); ++gap) {
    const std::optional<Config>& pick = picks[gap];
    Segment& segment = filled[gaps[gap]];
    segment.estimated = true;
    segment.config = pick && !has_failed(family.pool.id(pick->text()), points, banned)
                         ? pick->to_json()
                         : nearest_config(segments, gaps[gap]);
  }
  return filled;
}

Segments measured_default(const Database& database, FamilyResults& family, const PointList& points,
                          const Problem& layer) {
  auto best =
      best_for_range(database, family, points, {}, layer, Bucket{}, std::numeric_limits<double>::infinity());
  for (auto point = points.rbegin(); !best && point != points.rend(); ++point) {
    best = least_loss({&*point, 1}, {}, family.pool);
  }
  return {{Bucket{}, best ? pooled_config(family.pool, best->config) : nlohmann::json()}};
}

}  // namespace tilesweep
