#include "families/search_space.h"

#include <algorithm>
#include <limits>
#include <mutex>
#include <numeric>

namespace tilesweep {
namespace {

// The codes lie below every whole number that stands for itself.
constexpr int kFirstCode = std::numeric_limits<int>::min();
constexpr int kLeastNumber = kFirstCode / 2;

std::mutex coded_mutex;
std::vector<nlohmann::json> coded_values;

nlohmann::json coded_value(int code) {
  if (code >= kLeastNumber) return code;
  const std::lock_guard lock(coded_mutex);
  return coded_values.at(code - kFirstCode);
}

// Whether a value is of a kind that the parameter lists. Null goes with any.
bool is_of_listed_kind(const Parameter& parameter, const nlohmann::json& spelling) {
  return spelling.is_null() || std::ranges::any_of(parameter.spellings, [&](const nlohmann::json& listed) {
           if (listed.is_number_integer()) return spelling.is_number_integer();
           return listed.is_null() ? !spelling.is_boolean() : listed.type() == spelling.type();
         });
}

}  // namespace

int value_code(const nlohmann::json& spelling) {
  if (spelling.is_boolean()) return spelling.get<bool>() ? 1 : 0;
  if (spelling.is_number_integer() && spelling.get<double>() >= kLeastNumber &&
      spelling.get<double>() <= std::numeric_limits<int>::max()) {
    return spelling.get<int>();
  }
  const std::lock_guard lock(coded_mutex);
  const auto position = static_cast<int>(std::ranges::find(coded_values, spelling) - coded_values.begin());
  if (position == std::ssize(coded_values)) coded_values.push_back(spelling);
  return kFirstCode + position;
}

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
  if (found != values.end()) return *found;
  if (!open || !is_of_listed_kind(*this, spelling)) return std::nullopt;
  const int value = value_code(spelling);
  return spell(value) == spelling ? std::optional(value) : std::nullopt;
}

nlohmann::json Parameter::spell(int value) const {
  if (spellings.empty()) return value;
  const auto found = std::ranges::find(values, value);
  if (found != values.end() || !open) return spellings.at(found - values.begin());
  return spellings.front().is_boolean() && (value == 0 || value == 1) ? nlohmann::json(value == 1)
                                                                      : coded_value(value);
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
