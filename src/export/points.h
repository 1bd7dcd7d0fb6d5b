// Measurements, reduced to what the choice of a bucket's config needs.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "configs/buckets.h"
#include "store/records.h"

namespace tilesweep {

using ConfigId = std::uint32_t;

// Numbers configs, since the same few recur at every point.
class ConfigPool {
 public:
  ConfigId id(const std::string& text);
  const std::string& text(ConfigId id) const { return texts_.at(id); }

 private:
  std::unordered_map<std::string, ConfigId> ids_;
  std::vector<std::string> texts_;
};

// What one problem says about configs.
struct MeasuredPoint {
  struct Loss {
    ConfigId config = 0;
    double ratio = 1;  // Its time over the winner's.
  };

  Problem problem;
  std::optional<ConfigId> winner;  // Without one there are no losses.
  Effort effort = Effort::searched;
  std::vector<Loss> losses;
  std::vector<ConfigId> faulty;   // Wrong or crashed, which rules them out at every M.
  std::vector<ConfigId> crashed;  // Those of them that crashed.
  std::vector<ConfigId>
      not_run;                  // Timed out, or did not compile or launch, which may be so only near this M.
  std::vector<Bucket> buckets;  // The finished ones whose top this is.
};

MeasuredPoint measured_point(const ProblemResults& results, ConfigPool& pool);

struct LeastLoss {
  ConfigId config = 0;
  double mean_loss = 1;
};

// The configs that take over 2% longer than `baseline` at one of the points, or 3% if they gain much at
// another.
std::set<ConfigId> slower_than(ConfigId baseline, std::span<const MeasuredPoint* const> points);

// The config with the lowest mean loss over the points, of those that are neither `banned` nor failed at any
// of them. Ties go to the winner of the latest point.
std::optional<LeastLoss> least_loss(std::span<const MeasuredPoint* const> points,
                                    const std::set<ConfigId>& banned, const ConfigPool& pool);

}  // namespace tilesweep
