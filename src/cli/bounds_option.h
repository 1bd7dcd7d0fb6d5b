#pragma once

#include <CLI/CLI.hpp>

#include "configs/buckets.h"

namespace tilesweep::cli {

// --bounds, which takes a list or the word "standard". Without it, `bounds` stays empty.
void add_bounds_option(CLI::App& command, Bounds& bounds, const std::string& help);

}  // namespace tilesweep::cli
