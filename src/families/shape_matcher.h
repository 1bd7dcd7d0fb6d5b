#pragma once

#include <optional>
#include <string>
#include <variant>

#include "families/family.h"
#include "families/workload.h"
#include "problem/shape.h"

namespace tilesweep {

// Gives shapes their family and key. What a shape states is never changed: --family chooses among the
// families that compute it, and --set, --dtype, --bias and --groups supply what it leaves unsaid.
class ShapeMatcher {
 public:
  using Match = std::variant<Problem, std::string>;  // The problem, or why there is none.

  // `chosen` is the family of --family or --kernel, if either is given. Throws UsageError for options that
  // are bad or contradict each other.
  ShapeMatcher(const WorkloadRequest& request, const Family* chosen);

  // The family of shapes that state nothing.
  const Family& usual_family() const { return chosen_ != nullptr ? *chosen_ : default_family(); }
  bool has_chosen_family() const { return chosen_ != nullptr; }
  bool is_set(std::string_view field) const { return settings_.find(field).has_value(); }

  Match match(const Shape& shape) const;
  // For a shape from the command line, which must also agree with --set.
  Match match_typed(const Shape& shape) const;
  // For a model's layer, whose dtype gives way to --dtype and to what the family takes.
  Match match_layer(ModelLayer layer) const;

 private:
  void add_shorthand(const char* field, std::string value);
  // Absent if the family's default applies.
  std::optional<DType> dtype_for(const Family& family) const;
  // Throws UsageError.
  ProblemKey key_for(const Family& family, const Shape& shape, const ProblemKey& stated) const;

  const Family* chosen_;
  ProblemKey settings_;  // Of --set, --bias and --groups.
  std::optional<DType> dtype_;
};

}  // namespace tilesweep
