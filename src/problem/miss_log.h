// The CSV file in which the run-time library notes the problems that it had no tuned config for.
#pragma once

#include <string>

#include "problem/problem.h"

namespace tilesweep {

// Appends a row in a single write, so that processes cannot interleave. Where the file is new, or ends in
// rows that are not ours, a header goes in front: readers take each row by the header above it.
// Fields that have no column follow the family's name, so that every row fits one header. Throws Error.
void append_to_miss_log(const std::string& path, const Problem& problem);

}  // namespace tilesweep
