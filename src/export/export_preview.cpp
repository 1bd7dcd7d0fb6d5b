#include "export/export_preview.h"

#include <algorithm>

#include "configs/bounds.h"
#include "export/file_bounds.h"

namespace tilesweep {
namespace {

// Empty if the config ran wherever that matters to this range.
std::string failure_of(ConfigId config, PointList layer, const Problem& problem, const Bucket& range) {
  std::ranges::stable_partition(layer,
                                [&](const MeasuredPoint* point) { return range.holds(point->problem.m); });
  for (const MeasuredPoint* point : layer) {
    const auto among = [&](const std::vector<ConfigId>& configs) {
      return std::ranges::count(configs, config) > 0;
    };
    const bool inside = range.holds(point->problem.m) && point->problem.groups() == problem.groups();
    const char* const verb = among(point->crashed)             ? "crashes"
                             : among(point->faulty)            ? "is wrong"
                             : inside && among(point->not_run) ? "does not run"
                                                               : nullptr;
    if (verb != nullptr) return fmt::format("{} at {}", verb, shape_text(point->problem));
  }
  return {};
}

}  // namespace

ExportPreview::ExportPreview(const Database& database, const Provenance& provenance,
                             const std::string& family)
    : database_(database),
      family_(read_family_results(database, provenance.device, std::vector{Run{family, provenance}}, false)),
      family_bounds_(FamilyBounds().of(family)) {}

const Segments& ExportPreview::segments_for(const Problem& problem, const PointList& layer) {
  Segments& segments = files_[{table_shape(problem.key), problem.groups()}];
  if (segments.empty()) {
    const PointList points = by_group_count(layer)[problem.groups()];
    segments = measured_segments(database_, family_, points, faulty_configs(layer),
                                 file_bounds(family_, points, family_bounds_));
  }
  return segments;
}

std::optional<Departure> ExportPreview::departure(const Problem& problem, const std::string& winner) {
  PointList layer;
  for (const MeasuredPoint& point : family_.layers[table_shape(problem.key)]) layer.push_back(&point);
  if (layer.empty() || (layer.size() == 1 && family_.constraints() == nullptr)) return std::nullopt;
  const Segment& segment = *std::ranges::find_if(
      segments_for(problem, layer), [&](const Segment& one) { return one.range.holds(problem.m); });
  const nlohmann::json won = nlohmann::json::parse(winner);
  if (segment.config == won) return std::nullopt;

  Departure departure{.reason = failure_of(family_.pool.id(winner), layer, problem, segment.range),
                      .ruled_out = true};
  if (!segment.config.is_null()) departure.config = segment.config.dump();
  if (!departure.reason.empty()) return departure;
  if (const auto violation = family_.constraints() != nullptr
                                 ? family_.constraints()->first_violation(won, problem, segment.range)
                                 : std::nullopt) {
    departure.reason = fmt::format("breaks the constraint {} at M = {}", violation->constraint, violation->m);
  } else {
    departure.reason = "loses more over " + segment.range.text();
    departure.ruled_out = false;
  }
  return departure;
}

}  // namespace tilesweep
