#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "configs/buckets.h"
#include "families/manifest/expression.h"
#include "problem/problem.h"

namespace tilesweep {

// Says over which ranges of M the configs of a user's kernel meet its manifest's constraints. Threads may
// share it.
//
// An M at which no config meets them is one that the kernel does not take, and counts against none. A range
// is tested at each of its first 16,384 values, and beyond them at 64 in a row at each doubling and at its
// end.
class ShapeConstraints {
 public:
  ShapeConstraints(std::vector<Parameter> parameters, const std::vector<manifest::Expression>& constraints);

  // The manifest's "params" and "constraints" as JSON. The database keeps it, since export has no manifest.
  std::string text() const;

  bool depends_on_shape() const { return !on_shape_.empty(); }

  struct Violation {
    std::int64_t m = 0;
    std::string constraint;
  };
  // The least M of `range` at which the config is illegal, with the key of `layer`.
  std::optional<Violation> first_violation(const nlohmann::json& config, const Problem& layer,
                                           const Bucket& range) const;
  bool allows(const nlohmann::json& config, const Problem& layer, const Bucket& range) const {
    return !first_violation(config, layer, range);
  }
  // Whether one config is legal over the whole range.
  bool allows_any(const Problem& layer, const Bucket& range) const;
  // Whether any config is legal at the problem's own M.
  bool takes(const Problem& problem) const;
  // The least M at which none is, if there is one.
  std::optional<std::int64_t> first_not_taken(const Problem& layer) const;
  // Every config that is legal for some shape.
  std::vector<nlohmann::json> configs() const;

 private:
  // The values with 0 for each parameter that no constraint on the shape names.
  Values shape_values(Values values) const;
  std::optional<Violation> shape_violation(const Values& values, const Problem& layer,
                                           const Bucket& range) const;

  std::vector<Parameter> parameters_;
  std::vector<manifest::Expression> on_shape_;
  std::vector<manifest::Expression> on_values_;
  bool depends_on_m_ = false;
  std::vector<bool> bears_on_shape_;  // By parameter.
  std::vector<Values> legal_;         // Under `on_values_`.
  std::set<Values> distinct_;         // Their shape_values.
  mutable std::mutex mutex_;
  // By values, key and range.
  mutable std::map<std::tuple<Values, ProblemKey, std::int64_t, std::int64_t>, std::optional<Violation>>
      violations_;
};

}  // namespace tilesweep
