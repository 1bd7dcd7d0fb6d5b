#include "problem/columns.h"

#include <fmt/format.h>

namespace tilesweep {
namespace {

const char* field_under_n(const ProblemKey& key) { return key.find(kFieldN) ? kFieldN : kFieldGroupSize; }

ProblemKey fields_without_column(const ProblemKey& key) {
  return key.without({field_under_n(key), kFieldK, kFieldDType, kFieldGroups, kFieldBias});
}

}  // namespace

TableShape table_shape(const ProblemKey& key) {
  return {key.integer(field_under_n(key), 1), key.integer(kFieldK, 1), fields_without_column(key)};
}

ProblemVariant problem_variant(const ProblemKey& key) {
  return {std::string(key.find(kFieldDType).value_or("")), key.integer(kFieldGroups, 1),
          key.find(kFieldBias) == "true", fields_without_column(key)};
}

std::string shape_text(const Problem& problem) {
  const TableShape shape = table_shape(problem.key);
  std::string extents = fmt::format("{}x{}x{}", problem.m, shape.n, shape.k);
  if (problem.groups() == 1) return extents;
  if (problem.key.find(kFieldTopK)) return fmt::format("{} on {} experts", extents, problem.groups());
  return fmt::format("{} groups of {}", problem.groups(), extents);
}

std::string family_text(const Problem& problem) {
  const ProblemKey others = fields_without_column(problem.key);
  return others.empty() ? problem.family : fmt::format("{} {}", problem.family, others.text());
}

}  // namespace tilesweep
