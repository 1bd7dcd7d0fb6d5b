#include "configs/meta.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "configs/bounds.h"
#include "support/error.h"

namespace tilesweep {
namespace {

std::int64_t count_field(const nlohmann::json& object, const char* name, std::int64_t absent,
                         std::int64_t most) {
  const auto found = object.find(name);
  if (found == object.end()) return absent;
  if (!found->is_number_integer() || found->get<std::int64_t>() < 0 || found->get<std::int64_t>() > most) {
    throw Error("{} must be a whole number from 0 to {}", name, most);
  }
  return found->get<std::int64_t>();
}

std::string text_field(const nlohmann::json& object, const char* name) {
  const nlohmann::json value = object.value(name, nlohmann::json(""));
  if (!value.is_string()) throw Error("{} must be a string", name);
  return value.get<std::string>();
}

std::vector<Bucket> estimated_ranges(const nlohmann::json& list) {
  constexpr std::int64_t kLargestEnd = std::int64_t{1} << 32;
  const auto is_range = [](const nlohmann::json& range) { return range.contains("from"); };
  if (!list.is_array() || list.size() > 1024 || !std::all_of(list.begin(), list.end(), is_range)) {
    throw Error(R"(estimated must be a list of up to 1024 ranges such as {{"from": 1, "to": 4}})");
  }
  std::vector<Bucket> ranges;
  for (const nlohmann::json& range : list) {
    ranges.push_back(
        {count_field(range, "from", 1, kLargestEnd), count_field(range, "to", kUnbounded, kLargestEnd)});
  }
  return ranges;
}

}  // namespace

TableMeta TableMeta::from_json(const nlohmann::json& note) {
  constexpr int kLargestCount = 1 << 20;
  TableMeta meta;
  if (!note.is_object()) return meta;
  if (note.contains("bounds")) {
    auto bounds = bounds_from_json(note["bounds"]);
    if (!bounds) throw Error("bounds must be {}", kBoundsRule);
    meta.bounds = std::move(*bounds);
  }
  // Without our version number it is another tool's note, whose fields may mean anything.
  meta.format_version = static_cast<int>(count_field(note, "format_version", 0, kLargestCount));
  if (meta.format_version == 0) return meta;
  if (meta.format_version > kTableFormat) {
    throw Error("format_version is {}, but this tilesweep reads only {}", meta.format_version, kTableFormat);
  }
  // Any other value is a user's note.
  if (note.value("library", nlohmann::json()) == library_id(Library::aiter)) meta.library = Library::aiter;
  meta.device = text_field(note, "device");
  meta.device_model = text_field(note, "device_model");
  meta.sm_count = static_cast<int>(count_field(note, "sm_count", 0, kLargestCount));
  meta.kernel_hash = text_field(note, "kernel_hash");
  meta.estimated = estimated_ranges(note.value("estimated", nlohmann::json::array()));
  return meta;
}

nlohmann::json TableMeta::other_fields(nlohmann::json note) {
  if (!note.is_object()) return {{"note", note}};
  for (const char* own :
       {"format_version", "device", "device_model", "sm_count", "kernel_hash", "bounds", "estimated"})
    note.erase(own);
  return note;
}

nlohmann::ordered_json TableMeta::to_json() const {
  nlohmann::ordered_json note{{"format_version", format_version},
                              {"device", device},
                              {"device_model", device_model},
                              {"sm_count", sm_count},
                              {"kernel_hash", kernel_hash}};
  if (library != Library::tilesweep) note["library"] = library_id(library);
  if (!bounds.empty()) note["bounds"] = bounds;
  for (const Bucket& range : estimated) {
    nlohmann::ordered_json ends{{"from", range.low}};
    if (range.high != kUnbounded) ends["to"] = range.high;
    note["estimated"].push_back(std::move(ends));
  }
  return note;
}

bool TableMeta::is_estimated(std::int64_t m) const {
  return std::ranges::any_of(estimated, [&](const Bucket& range) { return range.holds(m); });
}

}  // namespace tilesweep
