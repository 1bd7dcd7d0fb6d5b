// One export, and one tree, is for one library's kernels.
#pragma once

#include <span>

#include "export/export.h"
#include "store/database.h"

namespace tilesweep {

// The library whose families the request exports. Throws UsageError if it could be several, or if none suits
// the layout.
Library library_to_export(std::span<const Run> runs, const ExportRequest& request);

// Throws UsageError if the tree has tables that those of `library` must not lie beside.
void check_tree_owner(const std::filesystem::path& root, Library library);

}  // namespace tilesweep
