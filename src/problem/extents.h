#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tilesweep {

// A whole number from 1 to kMaxExtent. Throws UsageError that calls it `what`.
std::int64_t parse_extent(std::string_view text, std::string_view what);

// Extents joined by 'x', one for each letter of `axes`: "16x4096x4096" for "MNK". Throws UsageError.
std::vector<std::int64_t> parse_extents(std::string_view text, std::string_view axes);

}  // namespace tilesweep
