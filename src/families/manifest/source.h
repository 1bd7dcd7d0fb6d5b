#pragma once

#include <filesystem>
#include <string>

#include "device/compiler.h"

namespace tilesweep::manifest {

// A copy of a user's source and of every local file that it may include.
struct Source {
  std::string text;  // The directive that includes the source from `headers`.
  Program::Headers headers;

  // Changes with an edit to any of the files.
  std::string contents() const;
};

// The compiler does the including, but from these copies. So the hash needs no compiler, and an edit during a
// run cannot put new code into the compile cache under an old key. "tilesweep/element.h" is
// kernels/common/element.h. Throws UsageError.
Source read_with_includes(const std::filesystem::path& path);

}  // namespace tilesweep::manifest
