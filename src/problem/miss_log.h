// The CSV file in which the run-time library notes the problems that it had no tuned config for.
#pragma once

#include <string>
#include <string_view>

#include "problem/problem.h"

namespace tilesweep {

// Readers skip repeats of the header and of rows, so each process may write its own.
inline constexpr std::string_view kMissLogHeader = "family,dtype,M,N,K,groups,bias\n";

// One line, with its newline. Append it with a single write, so that processes cannot interleave.
std::string miss_log_row(const Problem& problem);

}  // namespace tilesweep
