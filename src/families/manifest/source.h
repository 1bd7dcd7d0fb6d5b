#pragma once

#include <filesystem>
#include <string>

namespace tilesweep::manifest {

// A user's source as one text, so that one hash covers all of it. Each `#include "..."` of a file that lies
// relative to the including one is replaced by that file, and "tilesweep/element.h" by
// kernels/common/element.h. #line directives keep the compiler's messages pointing at the user's files.
// Throws UsageError.
std::string read_with_includes(const std::filesystem::path& path);

}  // namespace tilesweep::manifest
