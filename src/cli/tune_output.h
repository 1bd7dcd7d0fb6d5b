// What `tune` prints.
#pragma once

#include <string>
#include <vector>

#include "sweep/tuner.h"

namespace tilesweep::cli {

// The start of a message, fit for one line. A log may be long, and is whole in the database.
std::string one_line(const std::string& text);

void print_dry_run(const std::vector<Problem>& problems, const Workload& workload, bool json);
// The results go to standard output, and warnings and a last line of counts to standard error.
void print_tune_report(const TuneReport& report, const Workload& workload, double seconds, bool json);

}  // namespace tilesweep::cli
