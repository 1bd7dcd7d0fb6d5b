#pragma once

#include <CLI/CLI.hpp>
#include <nlohmann/json_fwd.hpp>

#include "families/workload.h"

namespace tilesweep::cli {

// Adds the options that say what to tune or time. `request` must outlive the parse; then pass it to
// resolve_workload.
void add_problem_options(CLI::App& command, WorkloadRequest& request);

// Tells standard error the notes, and how many shapes and lines of each file were left out and why.
void report_skipped(const Workload& workload);

// [{"source", "m", "n", "k", "reason", and "lines" or "layers"}]: the value of "skipped" in JSON output.
nlohmann::json skipped_json(const Workload& workload);

}  // namespace tilesweep::cli
