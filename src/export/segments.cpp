#include "export/segments.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>

#include "configs/bounds.h"
#include "support/error.h"

namespace tilesweep {
namespace {

template <typename Alike>
Segments merge_neighbours(const Segments& segments, Alike alike) {
  Segments merged;
  for (const Segment& segment : segments) {
    if (!merged.empty() && alike(merged.back(), segment)) {
      merged.back().range.high = segment.range.high;
    } else {
      merged.push_back(segment);
    }
  }
  return merged;
}

std::map<Key, const nlohmann::json*> keys_for(const Segments& runs, const Bounds& bounds) {
  const auto is_bound = [&](std::int64_t m) { return std::ranges::binary_search(bounds, m); };
  std::map<Key, const nlohmann::json*> keys;
  // A hand-written M_GEQ key starts a run at a bound, where no M_LEQ key can end the one before.
  auto open = runs.end() - 1;
  for (; open != runs.begin() && is_bound(open->range.low) && !is_bound(open->range.low - 1); --open) {
    keys[{Key::Kind::geq, open->range.low}] = &open->config;
  }
  for (auto run = runs.begin(); run != open; ++run) keys[{Key::Kind::leq, run->range.high}] = &run->config;
  keys[Key{}] = &open->config;
  if (open->range.high != kUnbounded) return keys;

  // `any` would serve the large end too, but a lookup would not call that tuned.
  const std::int64_t start = open == runs.begin() ? bounds.front() : open->range.low - 1;
  if (start > 1) keys.try_emplace({Key::Kind::leq, start}, &open->config);
  keys[{Key::Kind::geq, start}] = &open->config;
  return keys;
}

}  // namespace

Segments segments_of(const Table& table) {
  std::set<std::int64_t> starts;
  for (const Span& span : table.spans()) starts.insert(span.range.low);
  for (const Bucket& range : table.meta().estimated) {
    if (range.low > 0) starts.insert(range.low);
    if (range.high != kUnbounded) starts.insert(range.high + 1);
  }
  Segments segments;
  for (const std::int64_t start : starts) {
    if (!segments.empty()) segments.back().range.high = start - 1;
    const std::optional<Key> key = serving_key(table.keys(), table.bounds(), start);
    segments.push_back({{start, kUnbounded},
                        key ? table.config(*key) : nlohmann::json(),
                        key == Key{} || table.meta().is_estimated(start)});
  }
  return segments;
}

std::vector<SegmentPair> align_segments(const Segments& a, const Segments& b) {
  std::vector<SegmentPair> pairs;
  for (auto i = a.begin(), j = b.begin(); i != a.end() && j != b.end();) {
    const Bucket range{std::max(i->range.low, j->range.low), std::min(i->range.high, j->range.high)};
    pairs.push_back({range, &*i, &*j});
    if (i->range.high == range.high) ++i;
    if (j->range.high == range.high) ++j;
  }
  return pairs;
}

Segments overlay(const Segments& top, const Segments& below) {
  Segments segments;
  for (const auto& [range, upper, lower] : align_segments(top, below)) {
    segments.emplace_back(upper->config.is_null() ? *lower : *upper).range = range;
  }
  return segments;
}

Segments measured_part(Segments segments) {
  for (Segment& segment : segments) {
    if (segment.estimated) segment.config = nullptr;
  }
  return segments;
}

std::vector<Bucket> estimated_part(const Segments& segments) {
  std::vector<Bucket> ranges;
  for (const Segment& segment : merge_neighbours(
           segments, [](const Segment&a, const Segment&b) { return a.estimated == b.estimated; })) {
    if (segment.estimated) ranges.push_back(segment.range);
  }
  return ranges;
}

std::vector<RangeChange> changes_between(const Segments& before, const Segments& after) {
  std::vector<RangeChange> changes;
  for (const auto& [range, was, now] : align_segments(before, after)) {
    if (was->config == now->config) continue;
    RangeChange change{range, differing_part(was->config, now->config),
                       differing_part(now->config, was->config)};
    if (!changes.empty() && changes.back().range.high + 1 == range.low &&
        changes.back().before == change.before && changes.back().after == change.after) {
      changes.back().range.high = range.high;
    } else {
      changes.push_back(std::move(change));
    }
  }
  return changes;
}

std::string table_text(const Segments& segments, TableMeta meta, const Bounds& family_bounds,
                       const nlohmann::json& notes) {
  const Segments runs =
      merge_neighbours(segments, [](const Segment& a, const Segment& b) { return a.config == b.config; });
  const auto keys = keys_for(runs, meta.bounds);

  std::set<std::int64_t> bounds(meta.bounds.begin(), meta.bounds.end());
  for (const auto& [key, config] : keys) {
    if (key.kind != Key::Kind::any) bounds.insert(key.bound);
  }
  meta.bounds.assign(bounds.begin(), bounds.end());
  if (!valid_bounds(meta.bounds)) throw UsageError("old and new bounds together must be {}", kBoundsRule);
  if (meta.library != Library::tilesweep && meta.bounds != family_bounds) {
    throw UsageError("nothing was exported: {}'s loader asks only for the bounds {}",
                     library_title(meta.library), fmt::join(family_bounds, ","));
  }
  if (meta.bounds == standard_bounds() && meta.bounds == family_bounds) meta.bounds.clear();

  meta.estimated = estimated_part(segments);

  nlohmann::ordered_json table{{kMetaKey, meta.to_json()}};
  for (const auto& note : notes.items()) {
    if (note.key() == kMetaKey) {
      table[kMetaKey].update(nlohmann::ordered_json(note.value()));
    } else if (note.key().starts_with('_')) {
      table[note.key()] = note.value();
    }
  }
  for (const auto& [key, config] : keys) {
    // No M may reach `any`, and then no segment carries its notes.
    const bool same_any =
        key == Key{} && notes.contains("any") && without_notes(notes["any"]) == without_notes(*config);
    table[key.text()] = same_any ? with_notes_of(*config, notes["any"]) : *config;
  }
  return table.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

nlohmann::json without_notes(const nlohmann::json& object) {
  nlohmann::json rest = nlohmann::json::object();
  for (const auto& item : object.items()) {
    if (!item.key().starts_with('_')) rest[item.key()] = item.value();
  }
  return rest;
}

nlohmann::json with_notes_of(nlohmann::json config, const nlohmann::json& noted) {
  for (const auto& item : noted.items()) {
    if (item.key().starts_with('_')) config[item.key()] = item.value();
  }
  return config;
}

std::string differing_part(const nlohmann::json& config, const nlohmann::json& other) {
  nlohmann::json part = nlohmann::json::object();
  for (const auto& item : config.items()) {
    if (!other.contains(item.key()) || other[item.key()] != item.value()) part[item.key()] = item.value();
  }
  return part.dump();
}

}  // namespace tilesweep
