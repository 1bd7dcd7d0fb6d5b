#include "support/embedded.h"

#include "support/error.h"

namespace tilesweep {

std::string_view embedded_text(std::span<const EmbeddedFile> files, std::string_view name) {
  for (const EmbeddedFile& file : files) {
    if (file.name == name) return file.text;
  }
  throw Error("this build has no embedded file '{}'", name);
}

}  // namespace tilesweep
