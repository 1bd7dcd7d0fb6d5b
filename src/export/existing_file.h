#pragma once

#include "export/export.h"
#include "export/segments.h"

namespace tilesweep {

// What a tree holds at a name that an export is about to write, which may be nothing.
class ExistingFile {
 public:
  // Throws UsageError if the file is broken or another library's, since writing over it would lose it.
  ExistingFile(const std::filesystem::path& root, const TableSet& set, const std::string& suffix,
               Bounds family_bounds, Library library);

  const std::string& file() const { return file_; }
  const Segments& segments() const { return segments_; }
  const std::string& kernel_hash() const { return meta_.kernel_hash; }
  bool tuned_for_another_kernel(const TableMeta& now) const;
  bool tuned_on_another_device(const TableMeta& now) const;

  // The file with these segments and the old notes, and how it differs.
  PlannedFile replacement(const Segments& segments, const TableMeta& meta) const;

 private:
  std::string file_;
  Bounds family_bounds_;
  std::optional<std::string> text_;
  TableMeta meta_;
  nlohmann::json notes_ = nlohmann::json::object();
  Segments segments_{Segment{}};
};

}  // namespace tilesweep
