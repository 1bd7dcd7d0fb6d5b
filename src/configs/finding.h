#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilesweep {

enum class Severity : std::uint8_t { error, warning };

// Something wrong with a table. docs/tables.md lists the rules.
struct Finding {
  std::string file;
  int line = 1;
  std::string key;  // The top-level key, or empty if the finding is about the whole file.
  Severity severity = Severity::error;
  std::string rule;
  std::string message;
  std::string remedy;

  // "<key>: <message>; <remedy>", on one line whatever the table holds.
  std::string explanation() const;
  // "<file>:<line>: <explanation>"
  std::string text() const;
};

// `text` with its control characters written as \xNN, so that it stays on one line of a terminal or log.
std::string escape_controls(std::string_view text);

}  // namespace tilesweep
