#pragma once

#include <filesystem>

#include "families/user_kernel.h"

namespace tilesweep {

// The kernel that a manifest describes (docs/own-kernel.md). It holds the source as it was
// when read, and runs on every GPU if the manifest has a grid, or else on the CPU. Throws UsageError that
// names the file and the field at fault.
UserKernel load_manifest(const std::filesystem::path& path);

// The constraints of a manifest that load_manifest has accepted, or those that ShapeConstraints::text() gave.
// Throws UsageError.
std::shared_ptr<const ShapeConstraints> parse_constraints(const std::string& text);

}  // namespace tilesweep
