// A table as a config for every M, which is the form in which old and new results are combined.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "configs/table.h"

namespace tilesweep {

struct Segment {
  Bucket range;
  nlohmann::json config;  // Null if there is none.
  bool estimated = false;
};

// Ascending, and together every M from 1 up.
using Segments = std::vector<Segment>;

// What `any` serves counts as estimated, since a lookup does not call it tuned.
Segments segments_of(const Table& table);

// The ranges over which neither `a` nor `b` changes.
struct SegmentPair {
  Bucket range;
  const Segment* a = nullptr;
  const Segment* b = nullptr;
};
std::vector<SegmentPair> align_segments(const Segments& a, const Segments& b);

// `top`, with `below` showing through wherever `top` has no config.
Segments overlay(const Segments& top, const Segments& below);

std::vector<Bucket> estimated_part(const Segments& segments);

// The file that gives each M its segment's config, with the fewest keys. `meta.bounds` are the bounds to use;
// more are added if the segments need them, and they are left out if every loader knows them already.
std::string table_text(const Segments& segments, TableMeta meta, const Bounds& family_bounds,
                       const nlohmann::json& notes);

}  // namespace tilesweep
