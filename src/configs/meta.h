#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

#include "configs/buckets.h"
#include "configs/library.h"

namespace tilesweep {

inline constexpr const char* kMetaKey = "_meta";
inline constexpr int kTableFormat = 1;

// A table's `_meta` note. Fields that it lacks are empty or zero.
struct TableMeta {
  int format_version = 0;
  Library library = Library::tilesweep;  // Whose kernels the configs are for.
  std::string device;
  std::string device_model;  // The same for a renamed device.
  int sm_count = 0;
  std::string kernel_hash;
  Bounds bounds;  // They replace the family's.
  // The ranges of M whose config was not measured on this device with this kernel.
  std::vector<Bucket> estimated;

  // Throws Error if a field has the wrong form or the format is a later one. Ignores other fields, which are
  // the notes of whoever wrote the table.
  static TableMeta from_json(const nlohmann::json& note);
  // Those notes, as an object. A `_meta` that is no object becomes its field "note".
  static nlohmann::json other_fields(nlohmann::json note);
  nlohmann::ordered_json to_json() const;

  bool is_estimated(std::int64_t m) const;
};

}  // namespace tilesweep
