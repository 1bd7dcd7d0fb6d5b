#pragma once

#include <filesystem>

#include "families/family.h"

namespace tilesweep {

// The family that a user's manifest describes (docs/own-kernel.md). Its one kernel holds the source as it was
// when read, and runs on every GPU if the manifest has a grid, or else on the CPU. Throws UsageError that
// names the file and the field at fault.
Family load_manifest(const std::filesystem::path& path);

}  // namespace tilesweep
