#pragma once

#include <CLI/CLI.hpp>
#include <optional>
#include <string>
#include <vector>

namespace tilesweep::cli {

// Ends each command's --help with examples, and with the families if it takes one.
void add_examples(CLI::App& program);

// Each starts with "--".
std::vector<std::string> option_names(const CLI::App& command);
std::vector<std::string> subcommand_names(const CLI::App& command);

// After a failed parse, a message about the first word that names no option or command, if there is one. It
// suggests the likeliest meaning.
std::optional<std::string> misspelling(const CLI::App& program);

}  // namespace tilesweep::cli
