// How a key is written where there are fixed columns: in shapes, the miss log, JSON, SQL and file names.
#pragma once

#include "problem/problem.h"

namespace tilesweep {

// What tells one family's table files apart. Problems that differ only in dtype or bias share a file, and so
// may those that differ in their groups.
struct TableShape {
  std::int64_t n = 1;  // A key with no N shows its group size here, or else 1.
  std::int64_t k = 1;
  ProblemKey other_fields;  // Those that have no column.

  auto operator<=>(const TableShape&) const = default;
};

// All of a key but its N and K. A printed table or a section of a report shows one variant.
struct ProblemVariant {
  std::string dtype;
  std::int64_t groups = 1;
  bool bias = false;
  ProblemKey other_fields;

  auto operator<=>(const ProblemVariant&) const = default;
};

TableShape table_shape(const ProblemKey& key);
ProblemVariant problem_variant(const ProblemKey& key);

// "16x4096x4096", or "32 groups of 16x4096x4096".
std::string shape_text(const Problem& problem);
// The family, followed by the fields that have no column: "RMS_NORM quantize=row".
std::string family_text(const Problem& problem);

}  // namespace tilesweep
