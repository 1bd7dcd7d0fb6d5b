#pragma once

#include <CLI/CLI.hpp>
#include <filesystem>

namespace tilesweep::cli {

// Adds --slurm and its companions to `tune`, after that command's own options.
void add_slurm_options(CLI::App& tune);

// If --slurm was given, submits the parsed command as jobs and returns true.
bool submit_if_slurm(const CLI::App& tune, const std::filesystem::path& database);

}  // namespace tilesweep::cli
