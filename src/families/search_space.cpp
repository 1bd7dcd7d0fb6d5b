#include "families/search_space.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace tilesweep {

Parameter Parameter::flag(std::string name) { return choice(std::move(name), {false, true}); }

Parameter Parameter::choice(std::string name, std::vector<nlohmann::json> spellings) {
  std::vector<int> values(spellings.size());
  std::iota(values.begin(), values.end(), 0);
  return {std::move(name), std::move(values), std::move(spellings)};
}

Parameter Parameter::with_default(int value) && {
  when_absent = value;
  return std::move(*this);
}

std::optional<int> Parameter::read(const nlohmann::json& spelling) const {
  if (values.empty()) {
    const bool fits =
        spelling.is_number_integer() && spelling >= 0 && spelling <= std::numeric_limits<int>::max();
    return fits ? std::optional(spelling.get<int>()) : std::nullopt;
  }
  const auto found = std::ranges::find_if(values, [&](int value) { return spell(value) == spelling; });
  return found == values.end() ? std::nullopt : std::optional(*found);
}

nlohmann::json Parameter::spell(int value) const {
  if (spellings.empty()) return value;
  return spellings.at(std::ranges::find(values, value) - values.begin());
}

std::vector<Values> all_combinations(const std::vector<Parameter>& parameters) {
  std::vector<Values> combinations(1);
  for (const Parameter& parameter : parameters) {
    std::vector<Values> longer;
    for (const Values& start : combinations) {
      for (const int value : parameter.values) longer.emplace_back(start).push_back(value);
    }
    combinations = std::move(longer);
  }
  return combinations;
}

}  // namespace tilesweep
