// A table as a config for every M, which is the form in which old and new results are combined.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "configs/table.h"
#include "export/export.h"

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

// The segments with no config wherever it was estimated.
Segments measured_part(Segments segments);
std::vector<Bucket> estimated_part(const Segments& segments);

std::vector<RangeChange> changes_between(const Segments& before, const Segments& after);

// The file that gives each M its segment's config, with the fewest keys. `meta.bounds` are the bounds to use;
// more are added if the segments need them, and they are left out if every loader knows them already.
// `notes` has an old file's top-level notes, what its `_meta` had besides our fields, and its `any`, whose
// notes stay if its config does.
std::string table_text(const Segments& segments, TableMeta meta, const Bounds& family_bounds,
                       const nlohmann::json& notes);

// The object without its keys that start with '_'.
nlohmann::json without_notes(const nlohmann::json& object);
// `config`, with the notes of `noted`.
nlohmann::json with_notes_of(nlohmann::json config, const nlohmann::json& noted);
// The members of `config` that `other` does not share, as JSON text.
std::string differing_part(const nlohmann::json& config, const nlohmann::json& other);

}  // namespace tilesweep
