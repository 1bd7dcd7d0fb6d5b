#pragma once

#include <filesystem>

#include "families/family.h"
#include "families/manifest/constraints.h"

namespace tilesweep {

// The family that a user's manifest describes (docs/own-kernel.md). Its one kernel holds the source as it was
// when read, and runs on every GPU if the manifest has a grid, or else on the CPU. Throws UsageError that
// names the file and the field at fault.
Family load_manifest(const std::filesystem::path& path);

// The constraints of a manifest that load_manifest has accepted, or those that ShapeConstraints::text() gave.
// Throws UsageError.
std::shared_ptr<const ShapeConstraints> parse_constraints(const std::string& text);
std::shared_ptr<const ShapeConstraints> load_constraints(const std::filesystem::path& path);

}  // namespace tilesweep
