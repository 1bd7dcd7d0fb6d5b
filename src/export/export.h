// From a database of measurements to a tree of tables.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "configs/buckets.h"
#include "configs/library.h"
#include "configs/names.h"

namespace tilesweep {

class Database;

struct ExportRequest {
  std::filesystem::path root;
  std::optional<Layout> layout;  // If absent, the one that each family has in the tree, or else flat.
  Bounds bounds;                 // If empty, those of file_bounds.
  std::string device;            // As for choose_device. If empty, every device.
  bool bundled_only = false;     // Leaves the vendor's library out.
  std::optional<Library>
      library;  // Whose families to export. It may be absent if only one's suit the layout.

  // vLLM's or SGLang's, in place of `layout`. If absent, vllm: families get vLLM's. The rest is for these
  // alone.
  std::optional<Library> nearest_layout;
  std::string device_name;     // For the files' names. If empty, the one in the database.
  std::string triton_version;  // For SGLang's folder. It may be empty.
  ProblemKey choice;           // Among problems whose files have one name, the one that has these fields.
};

// A range of M whose config changes. The two JSON objects hold only the parameters that differ.
struct RangeChange {
  Bucket range;
  std::string before;
  std::string after;
};

struct PlannedFile {
  enum class Action : std::uint8_t { create, update, keep };

  std::string file;  // From the root of the tree.
  Action action = Action::keep;
  std::string text;
  std::vector<RangeChange> changes;  // Of an update.
  std::vector<Bucket> estimated;
};

struct ExportPlan {
  std::vector<PlannedFile> files;  // Each default file comes before its specialised ones.
  std::vector<std::string> warnings;
  std::vector<std::string> notes;  // How to make another library read the files.
};

// Works out every file before it writes the first, so that a refusal leaves the tree as it was, and then
// publishes each changed one by rename. Exports into one tree take turns. Throws UsageError if the device is
// or the library is ambiguous, or a file to be changed is broken or another library's.
ExportPlan export_tables(const Database& database, const ExportRequest& request);

}  // namespace tilesweep
