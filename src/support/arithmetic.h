#pragma once

#include <type_traits>

namespace tilesweep {

template <typename A, typename B>
constexpr std::common_type_t<A, B> ceil_div(A value, B divisor) {
  return (value + divisor - 1) / divisor;
}

template <typename A, typename B>
constexpr std::common_type_t<A, B> round_up(A value, B multiple) {
  return ceil_div(value, multiple) * multiple;
}

}  // namespace tilesweep
