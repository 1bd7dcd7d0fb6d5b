#include "families/key_fields.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "problem/extents.h"
#include "problem/text.h"
#include "support/error.h"

namespace tilesweep {
namespace {

bool holds_words(const KeyField& field) {
  if (field.name == kFieldGroupSize) return false;  // kWholeRow is held as 0.
  return std::ranges::any_of(
      field.choices, [](const std::string& choice) { return !ProblemKey::Field{.value = choice}.integer(); });
}

// What a Call holds for a value: a type's number, a word's position among the choices, or the number itself.
std::int64_t number_for(const KeyField& field, std::string_view value) {
  if (field.name == kFieldDType) return static_cast<std::int64_t>(parse_dtype(value));
  if (field.name == kFieldActivation)
    return std::ranges::find(kActivationNames, value) - kActivationNames.begin();
  if (holds_words(field)) return std::ranges::find(field.choices, value) - field.choices.begin();
  std::int64_t number = 0;
  std::from_chars(value.data(), value.data() + value.size(), number);
  return number;
}

std::string value_for(const KeyField& field, std::int64_t number) {
  if (field.name == kFieldDType) return std::string(dtype_name(static_cast<DType>(number)));
  if (field.name == kFieldActivation) return std::string(kActivationNames.at(number));
  if (field.name == kFieldGroupSize && number == 0 && std::ranges::count(field.choices, kWholeRow) > 0)
    return kWholeRow;
  return holds_words(field) ? field.choices.at(number) : std::to_string(number);
}

// Calls `use(field, member)` for each field, with the member of `call` that holds it.
template <typename AnyCall, typename Use>
void for_each_member(const std::vector<KeyField>& fields, AnyCall& call, Use use) {
  std::size_t own = 0;
  for (const KeyField& field : fields) {
    if (field.name == kFieldN) {
      use(field, call.n);
    } else if (field.name == kFieldK) {
      use(field, call.k);
    } else if (field.name == kFieldDType) {
      use(field, call.dtype);
    } else if (field.name == kFieldGroups) {
      use(field, call.groups);
    } else if (field.name == kFieldBias) {
      use(field, call.bias);
    } else if (field.name == kFieldGroupSize) {
      use(field, call.group_size);
    } else if (field.name == kFieldZeroPoints) {
      use(field, call.zero_points);
    } else if (field.name == kFieldActivation) {
      use(field, call.activation);
    } else if (field.name == kFieldTopK) {
      use(field, call.top_k);
    } else {
      use(field, call.own_fields.at(own++));
    }
  }
}

}  // namespace

KeyField KeyField::dtype(const std::vector<DType>& dtypes) {
  KeyField field{.name = kFieldDType, .default_value = std::string(dtype_name(dtypes.front()))};
  for (const DType dtype : dtypes) field.choices.emplace_back(dtype_name(dtype));
  return field;
}

KeyField KeyField::option(std::string name, std::vector<std::string> choices) {
  std::string first = choices.front();
  return {std::move(name), std::move(choices), std::move(first), true};
}

std::string KeyField::checked(std::string_view value) const {
  if (optional && value == default_value) return default_value;
  if (choices.empty() && takes == Takes::extents) return std::to_string(parse_extent(value, name));
  if (choices.empty()) {
    const ProblemKey::Field field = ProblemKey({{name, std::string(value)}}).fields().front();
    if (takes == Takes::whole_numbers && !field.integer())
      throw UsageError("{} is {}, but must be a whole number", name, excerpt(value));
    return field.value;
  }
  const auto found = std::ranges::find(choices, lower_case(value), lower_case);
  if (found == choices.end())
    throw UsageError("{} is {}, but must be {}", name, excerpt(value), alternatives(choices));
  return *found;
}

bool KeyField::may_be_written(const std::string& value) const {
  if (optional && value == default_value) return false;
  if (!choices.empty()) return std::ranges::count(choices, value) > 0;
  const std::int64_t number = ProblemKey::Field{.value = value}.integer().value_or(0);
  return number >= 1 && number <= kMaxExtent;
}

KeyFields::KeyFields(std::vector<KeyField> fields) : fields_(std::move(fields)) {
  if (const KeyField* dtype = find(kFieldDType))
    std::ranges::transform(dtype->choices, std::back_inserter(dtypes_), parse_dtype);
}

const KeyField* KeyFields::find(std::string_view name) const {
  const auto found = std::ranges::find(fields_, name, &KeyField::name);
  return found == fields_.end() ? nullptr : &*found;
}

ProblemKey KeyFields::make_key(std::span<const ProblemKey::Field> given) const {
  for (const auto& [name, value] : given) {
    if (!has(name)) throw UsageError("it has no field {}", excerpt(name));
    if (std::ranges::count(given, name, &ProblemKey::Field::name) > 1)
      throw UsageError("{} is given twice", name);
  }
  std::vector<ProblemKey::Field> kept;
  kept.reserve(fields_.size());
  for (const KeyField& field : fields_) {
    const auto found = std::ranges::find(given, field.name, &ProblemKey::Field::name);
    std::string value = found == given.end() ? field.default_value : field.checked(found->value);
    if (value.empty()) throw UsageError("it needs --set {}=VALUE", field.name);
    if (!field.optional || value != field.default_value) kept.push_back({field.name, std::move(value)});
  }
  return ProblemKey(std::move(kept));
}

ProblemKey KeyFields::read_settings(std::span<const std::string> settings, std::string_view family) const {
  const auto is_extent = [](std::string_view name) { return name == kFieldN || name == kFieldK; };
  std::vector<std::string> settable;
  for (const KeyField& field : fields_) {
    if (!is_extent(field.name)) settable.push_back(field.name);
  }
  try {
    std::vector<ProblemKey::Field> values;
    for (const std::string& setting : settings) {
      const auto [name, value] = ProblemKey::Field::parse(setting);
      if (is_extent(name)) throw UsageError("{} comes from the shape", name);
      const KeyField* const field = find(name);
      if (field == nullptr)
        throw UsageError("{} has no field {}; it has {}", family, excerpt(name), fmt::join(settable, ", "));
      values.push_back({name, field->checked(value)});
    }
    return ProblemKey(std::move(values));
  } catch (const UsageError& error) {
    throw UsageError("--set: {}", error.what());
  }
}

void KeyFields::write_to(const ProblemKey& key, Call& call) const {
  for_each_member(fields_, call, [&]<typename Member>(const KeyField& field, Member& member) {
    member = static_cast<Member>(number_for(field, key.find(field.name).value_or(field.default_value)));
  });
}

ProblemKey KeyFields::read_from(const Call& call) const {
  std::vector<ProblemKey::Field> values;
  for_each_member(fields_, call, [&](const KeyField& field, auto member) {
    values.push_back({field.name, value_for(field, static_cast<std::int64_t>(member))});
  });
  return make_key(values);
}

}  // namespace tilesweep
