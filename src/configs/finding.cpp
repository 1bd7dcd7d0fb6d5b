#include "configs/finding.h"

#include <fmt/format.h>

namespace tilesweep {

std::string Finding::explanation() const {
  return escape_controls(fmt::format("{}{}{}; {}", key, key.empty() ? "" : ": ", message, remedy));
}

std::string Finding::text() const {
  return fmt::format("{}:{}: {}", escape_controls(file), line, explanation());
}

std::string escape_controls(std::string_view text) {
  std::string shown;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    shown += byte < ' ' || byte == 0x7f ? fmt::format("\\x{:02x}", byte) : std::string(1, character);
  }
  return shown;
}

}  // namespace tilesweep
