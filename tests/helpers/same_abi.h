#pragma once

#include <type_traits>
#include <vector>

// Whether two C functions pass their arguments alike: as many, each of the same size and register class.
template <typename OurResult, typename... Ours, typename TheirResult, typename... Theirs>
bool same_abi(OurResult (*)(Ours...), TheirResult (*)(Theirs...)) {
  using Passing = std::vector<std::pair<std::size_t, bool>>;
  return sizeof(OurResult) == sizeof(TheirResult) &&
         Passing{{sizeof(Ours), std::is_floating_point_v<Ours>}...} ==
             Passing{{sizeof(Theirs), std::is_floating_point_v<Theirs>}...};
}
