#include "export/legal_segments.h"

#include <algorithm>

namespace tilesweep {
namespace {

constexpr std::size_t kMostPieces = 32;

// The configs that could replace a segment's, in order of preference.
std::vector<nlohmann::json> substitutes(const Segments& segments, std::size_t index,
                                        const std::vector<nlohmann::json>& unfailed) {
  std::vector<nlohmann::json> configs;
  for (std::size_t distance = 0; distance < segments.size(); ++distance) {
    for (const std::size_t other : {index + distance, index - distance}) {
      if (other < segments.size() && !segments[other].config.is_null())
        configs.push_back(without_notes(segments[other].config));
    }
  }
  configs.insert(configs.end(), unfailed.begin(), unfailed.end());
  return configs;
}

// Each piece gets the first config that is legal furthest. Empty if that takes too many pieces.
Segments legal_pieces(Bucket rest, const std::vector<nlohmann::json>& configs,
                      const ShapeConstraints& constraints, const Problem& layer) {
  Segments pieces;
  while (pieces.size() < kMostPieces) {
    Segment piece{.range = {rest.low, rest.low - 1}, .estimated = true};
    for (const nlohmann::json& config : configs) {
      const auto violation = constraints.first_violation(config, layer, rest);
      const std::int64_t high = violation ? violation->m - 1 : rest.high;
      if (high <= piece.range.high) continue;
      piece.range.high = high;
      piece.config = config;
      if (!violation) break;
    }
    if (piece.config.is_null()) break;
    pieces.push_back(piece);
    if (piece.range.high == rest.high) return pieces;
    rest.low = piece.range.high + 1;
  }
  return {};
}

}  // namespace

Segments with_legal_configs(const Segments& segments, FamilyResults& family, const PointList& points,
                            const std::set<ConfigId>& banned, const Problem& layer) {
  if (family.constraints() == nullptr) return segments;
  std::vector<nlohmann::json> unfailed;
  Segments legal;
  for (std::size_t i = 0; i < segments.size(); ++i) {
    const Segment& segment = segments[i];
    if (!segment.config.is_null() && family.constraints()->allows(segment.config, layer, segment.range)) {
      legal.push_back(segment);
      continue;
    }
    if (unfailed.empty()) {
      unfailed = family.constraints()->configs();
      std::erase_if(unfailed, [&](const nlohmann::json& config) {
        return has_failed(family.pool.id(config.dump()), points, banned);
      });
    }
    const Segments pieces =
        legal_pieces(segment.range, substitutes(segments, i, unfailed), *family.constraints(), layer);
    if (pieces.empty()) legal.push_back({segment.range});
    legal.insert(legal.end(), pieces.begin(), pieces.end());
  }
  return legal;
}

Problem layer_for_default(const FamilyResults& family, const PointList& points) {
  // A prime: a config that is legal for this N and K asks nothing of their divisors.
  constexpr const char* kPrime = "4099";
  const Problem& measured = points.front()->problem;
  Problem general = measured;
  general.key = measured.key.with(ProblemKey({{kFieldN, kPrime}, {kFieldK, kPrime}}));
  return family.constraints() != nullptr && family.constraints()->takes(general) ? general : measured;
}

}  // namespace tilesweep
