#include "export/existing_file.h"

#include "families/family.h"
#include "support/error.h"
#include "support/files.h"

namespace tilesweep {

ExistingFile::ExistingFile(const std::filesystem::path& root, const TableSet& set, const std::string& suffix,
                           Bounds family_bounds, Library library)
    : file_(set.file(suffix)), family_bounds_(std::move(family_bounds)) {
  const std::filesystem::path path = root / file_;
  if (!is_present(path)) return;
  text_ = read_file(path, kMaxTableBytes);
  const Table table(path.string(), parse_document(*text_), family_bounds_);
  if (!table.faults().empty()) throw UsageError("nothing was exported: {}", table.faults().back().text());
  if (library == Library::tilesweep && find_family(set.family) != nullptr && !is_own_table(table, set)) {
    throw UsageError("nothing was exported: {} is for another library's kernels; export to a tree of its own",
                     path.string());
  }
  meta_ = table.meta();
  segments_ = segments_of(table);
  for (const auto& item : table.document().root.items()) {
    if (item.key().starts_with('_') || item.key() == "any")
      notes_[item.key()] = item.key() == kMetaKey ? TableMeta::other_fields(item.value()) : item.value();
  }
}

bool ExistingFile::tuned_for_another_kernel(const TableMeta& now) const {
  return !meta_.kernel_hash.empty() && meta_.kernel_hash != now.kernel_hash;
}

bool ExistingFile::tuned_on_another_device(const TableMeta& now) const {
  return !meta_.device_model.empty() && meta_.device_model != now.device_model;
}

PlannedFile ExistingFile::replacement(const Segments& segments, const TableMeta& meta) const {
  PlannedFile planned{.file = file_,
                      .action = PlannedFile::Action::create,
                      .text = table_text(segments, meta, family_bounds_, notes_),
                      .estimated = estimated_part(segments)};
  if (text_) {
    planned.action = text_ == planned.text ? PlannedFile::Action::keep : PlannedFile::Action::update;
    planned.changes = changes_between(segments_, segments);
  }
  return planned;
}

}  // namespace tilesweep
