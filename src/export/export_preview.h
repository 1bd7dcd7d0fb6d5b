#pragma once

#include <map>
#include <optional>
#include <string>

#include "export/choices.h"

namespace tilesweep {

// How an export departs from a problem's winner.
struct Departure {
  std::optional<std::string> config;  // The text of what serves the problem's M, unless that is an estimate.
  std::string reason;                 // What the winner does, as in "is wrong at 17x64x256".
  bool ruled_out = false;             // The winner cannot serve there. Otherwise it only loses more.
};

// What an export of one family with no options would write into an empty tree.
class ExportPreview {
 public:
  ExportPreview(const Database& database, const Provenance& provenance, const std::string& family);

  // Absent if the problem's M gets its winner.
  std::optional<Departure> departure(const Problem& problem, const std::string& winner);

 private:
  const Segments& segments_for(const Problem& problem, const PointList& layer);

  const Database& database_;
  FamilyResults family_;
  Bounds family_bounds_;
  std::map<std::pair<TableShape, std::int64_t>, Segments> files_;  // By table and groups.
};

}  // namespace tilesweep
