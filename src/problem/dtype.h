#pragma once

#include <array>
#include <string_view>

#include "kernels/common/dtype.h"

namespace tilesweep {

struct DTypeFacts {
  std::string_view name;
  int bits;
  std::string_view element;  // The type's name in a kernel's source.
};

#define TS_FACTS(name, bits, Element) DTypeFacts{#name, bits, #Element},
inline constexpr std::array kDTypes{TS_DTYPES(TS_FACTS)};
#undef TS_FACTS

constexpr std::string_view dtype_name(DType dtype) { return kDTypes[static_cast<std::size_t>(dtype)].name; }
constexpr int dtype_bits(DType dtype) { return kDTypes[static_cast<std::size_t>(dtype)].bits; }
constexpr std::string_view element_type(DType dtype) {
  return kDTypes[static_cast<std::size_t>(dtype)].element;
}

// The inverse of dtype_name. Throws UsageError.
DType parse_dtype(std::string_view name);

}  // namespace tilesweep
