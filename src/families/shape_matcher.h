#pragma once

#include <optional>
#include <string>
#include <variant>

#include "families/family.h"
#include "families/workload.h"
#include "problem/shape.h"

namespace tilesweep {

// Gives shapes their family and types. What a shape states is never changed: --family chooses among the
// families that compute it, and --dtype, --bias and --groups supply what it leaves unsaid.
class ShapeMatcher {
 public:
  // Throws UsageError for options that are bad or contradict each other.
  ShapeMatcher(const WorkloadRequest& request, const Family* own_family);

  // The family of shapes that state nothing.
  const Family& default_family() const;
  // The problem, or why there is none.
  std::variant<Problem, std::string> match(const Shape& shape) const;
  // The same for a model's layer, whose dtype gives way to --dtype and to what the family takes.
  std::variant<Problem, std::string> match_layer(Shape layer) const;

 private:
  DType dtype_for(const Family& family) const;

  const Family* chosen_;  // Null without --family and --kernel.
  std::optional<DType> dtype_;
  std::optional<std::int64_t> groups_;
  bool bias_;
};

}  // namespace tilesweep
