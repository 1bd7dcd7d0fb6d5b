// Measurements in formats that other programs read. Both stream, so memory does not grow with the rows.
#pragma once

#include <cstdint>
#include <cstdio>

#include "store/database.h"

namespace tilesweep {

// The columns of the `results` view, as RFC 4180 has them. Returns the number of problems.
std::int64_t write_csv(const Database& database, Selection selection, std::FILE* out);

// Version 1.0.0 of the T4 results format of Kernel Tuner and KTT. Returns the number of problems.
std::int64_t write_t4(const Database& database, Selection selection, std::FILE* out);

}  // namespace tilesweep
