// The lookup in a folder of vLLM's or SGLang's files.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "configs/nearest/nearest_table.h"

namespace tilesweep {

// Where the file belongs under the folder that the library is given: there itself for vLLM, and under
// configs/ for SGLang, whose fused MoE files also need the version of Triton.
std::filesystem::path nearest_place(const NearestName& name, const std::string& triton_version);

// The file that the loader opens, from `root`. SGLang tries the folder of `triton_version`, which may be
// empty, then the others from the newest down, and for want of a _down file it takes the plain one. `root`
// may also be one of its inner folders.
std::optional<std::filesystem::path> find_nearest_file(const std::filesystem::path& root, NearestName name,
                                                       const std::string& triton_version);

// Throws UsageError, which names the file and key, if the loader would fail on the file.
NearestTable open_nearest_table(const std::filesystem::path& path, const NearestName& name);

}  // namespace tilesweep
