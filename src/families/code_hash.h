#pragma once

#include <string>
#include <string_view>

namespace tilesweep {

// The hash of all that decides a bundled kernel's code and launch: `device_source`, the host sources in its
// `folder` of src/families, and the launch helpers. The folder's cost model and search space, whose files are
// named cost* and space*, only choose among configs, and are left out. So are comments and layout.
std::string code_hash(std::string_view folder, std::string_view device_source);

}  // namespace tilesweep
