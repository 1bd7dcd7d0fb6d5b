#pragma once

#include <CLI/CLI.hpp>
#include <functional>
#include <vector>

namespace tilesweep::cli {

// Adds a subcommand to the program. Each subcommand's file defines one of these at namespace scope.
//
// A subcommand works in its CLI11 callback. It throws UsageError for exit status 2 and Error for 1, or
// CLI::RuntimeError(1) when it has already printed why it failed.
struct Command {
  using Define = void (*)(CLI::App& program);

  explicit Command(Define define) noexcept { all().push_back(define); }

  static std::vector<Define>& all() {
    static std::vector<Define> commands;
    return commands;
  }
};

}  // namespace tilesweep::cli
