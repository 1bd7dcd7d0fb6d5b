#pragma once

#include <string>
#include <string_view>

namespace tilesweep {

// An embedded file of kernels/, such as "gemm_hopper.cu", with each `#include "kernels/..."` inlined once.
const std::string& kernel_source(std::string_view name);

// The same for source from elsewhere.
std::string with_kernel_includes(std::string_view text);

// 16 hexadecimal digits that identify source code. Line comments and layout do not count.
std::string source_hash(std::string_view source);

}  // namespace tilesweep
