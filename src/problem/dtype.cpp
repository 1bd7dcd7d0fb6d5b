#include "problem/dtype.h"

#include <algorithm>

#include "problem/text.h"
#include "support/error.h"

namespace tilesweep {

DType parse_dtype(std::string_view name) {
  const auto* const found = std::ranges::find(kDTypes, name, &DTypeFacts::name);
  if (found != kDTypes.end()) return static_cast<DType>(found - kDTypes.begin());
  std::vector<std::string> names;
  for (const DTypeFacts& dtype : kDTypes) names.emplace_back(dtype.name);
  throw UsageError("unknown dtype '{}': use {}", name, alternatives(names));
}

}  // namespace tilesweep
