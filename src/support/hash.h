#pragma once

#include <string>
#include <string_view>

namespace tilesweep {

// 128 bits of XXH3 as 32 hexadecimal digits.
std::string content_hash(std::string_view bytes);

}  // namespace tilesweep
