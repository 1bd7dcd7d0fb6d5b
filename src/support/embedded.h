#pragma once

#include <span>
#include <string_view>

namespace tilesweep {

// A text file that the build compiled in; see tilesweep_embed in cmake/Modules.cmake.
struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

// Throws Error if `files` has none of that name.
std::string_view embedded_text(std::span<const EmbeddedFile> files, std::string_view name);

}  // namespace tilesweep
