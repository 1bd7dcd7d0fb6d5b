// Has the compiler refuse an entry whose signature the launch would not fit.
#pragma once

#include <string>

#include "families/manifest/source.h"

namespace tilesweep::manifest {

// The text to put after the source. It fails to compile unless the entry takes three pointers of any type and
// then three integers of 32 or 64 bits. It passes an entry that it cannot name, such as an overloaded one.
std::string entry_check(const Source& source, const std::string& entry, bool on_gpu);

}  // namespace tilesweep::manifest
