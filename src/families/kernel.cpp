#include "families/kernel.h"

#include <algorithm>
#include <numeric>

namespace tilesweep {

Parameter Parameter::flag(std::string name) { return choice(std::move(name), {false, true}); }

Parameter Parameter::choice(std::string name, std::vector<nlohmann::json> spellings) {
  std::vector<int> values(spellings.size());
  std::iota(values.begin(), values.end(), 0);
  return {std::move(name), std::move(values), std::move(spellings)};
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

std::string parameter_macros(const std::vector<Parameter>& parameters, const Values& values) {
  std::string macros;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    macros += fmt::format("#define {} {}\n", parameters[i].name, values.at(i));
  }
  return macros;
}

}  // namespace tilesweep
