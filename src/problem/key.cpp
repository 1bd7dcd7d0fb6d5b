#include "problem/key.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "problem/text.h"
#include "support/error.h"

namespace tilesweep {
namespace {

// With a family's name and an architecture, this still fits the 255 bytes of a file's name.
constexpr std::size_t kMaxKeyBytes = 160;

bool is_decimal_digit(char c) { return c >= '0' && c <= '9'; }
bool is_name_character(char c) {
  return is_decimal_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

std::optional<std::int64_t> whole_number(std::string_view text) {
  std::int64_t number = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && stop == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

void check_and_normalize(ProblemKey::Field& field) {
  auto& [name, value] = field;
  if (name.empty() || is_decimal_digit(name.front()) || !std::ranges::all_of(name, is_name_character))
    throw UsageError("{} cannot name a field: use letters, digits and _", excerpt(name));
  if (value.empty() || !std::ranges::all_of(value, [](char c) { return is_name_character(c) || c == '.'; })) {
    throw UsageError("{} is {}, but must be a whole number, or a word of letters, digits, _ and .", name,
                     excerpt(value));
  }
  if (value.starts_with('0') && field.integer()) value = std::to_string(*field.integer());
}

std::pair<std::ptrdiff_t, std::string_view> canonical_position(const ProblemKey::Field& field) {
  constexpr std::array<std::string_view, 5> kFirst{kFieldN, kFieldK, kFieldDType, kFieldGroups, kFieldBias};
  return {std::ranges::find(kFirst, field.name) - kFirst.begin(), field.name};
}

// Removes and returns what comes before the first space.
std::string_view take_field(std::string_view& text) {
  const std::string_view field = text.substr(0, text.find(' '));
  text.remove_prefix(std::min(text.size(), field.size() + 1));
  return field;
}

std::vector<ProblemKey::Field> split_fields(std::string_view text) {
  std::vector<ProblemKey::Field> fields;
  while (!text.empty()) {
    if (const std::string_view field = take_field(text); !field.empty())
      fields.push_back(ProblemKey::Field::parse(field));
  }
  return fields;
}

}  // namespace

ProblemKey::Field ProblemKey::Field::parse(std::string_view text) {
  const std::size_t equals = text.find('=');
  if (equals == std::string_view::npos) throw UsageError("{} must have the form NAME=VALUE", excerpt(text));
  return {std::string(trim_blanks(text.substr(0, equals))),
          std::string(trim_blanks(text.substr(equals + 1)))};
}

std::optional<std::int64_t> ProblemKey::Field::integer() const { return whole_number(value); }

ProblemKey::ProblemKey(std::vector<Field> fields) {
  if (fields.empty()) return;
  std::ranges::for_each(fields, check_and_normalize);
  std::ranges::sort(fields, {}, canonical_position);
  if (const auto twice = std::ranges::adjacent_find(fields, {}, &Field::name); twice != fields.end())
    throw UsageError("{} is given twice", excerpt(twice->name));

  fmt::memory_buffer text;
  for (const auto& [name, value] : fields) {
    if (text.size() > 0) text.push_back(' ');
    text.append(name);
    text.push_back('=');
    text.append(value);
  }
  if (text.size() > kMaxKeyBytes)
    throw UsageError("a problem's fields take more than the limit of {} characters", kMaxKeyBytes);
  const auto terminated = std::make_shared<char[]>(text.size() + 1);
  std::ranges::copy(text, terminated.get());
  text_ = terminated;
}

ProblemKey ProblemKey::parse(std::string_view text) { return ProblemKey(split_fields(text)); }

std::vector<ProblemKey::Field> ProblemKey::fields() const { return split_fields(text()); }

std::optional<std::string_view> ProblemKey::find(std::string_view name) const {
  for (std::string_view rest = text(); !rest.empty();) {
    const std::string_view field = take_field(rest);
    if (field.starts_with(name) && field[name.size()] == '=') return field.substr(name.size() + 1);
  }
  return std::nullopt;
}

std::int64_t ProblemKey::integer(std::string_view name, std::int64_t otherwise) const {
  return whole_number(find(name).value_or("")).value_or(otherwise);
}

ProblemKey ProblemKey::with(const ProblemKey& other) const {
  if (empty() || other.empty()) return empty() ? other : *this;
  std::vector<Field> all = other.fields();
  for (Field& field : fields()) {
    if (!other.find(field.name)) all.push_back(std::move(field));
  }
  return ProblemKey(std::move(all));
}

ProblemKey ProblemKey::without(std::initializer_list<std::string_view> names) const {
  std::vector<Field> kept;
  for (std::string_view rest = text(); !rest.empty();) {
    const std::string_view field = take_field(rest);
    if (std::ranges::count(names, field.substr(0, field.find('='))) == 0) kept.push_back(Field::parse(field));
  }
  return ProblemKey(std::move(kept));
}

std::strong_ordering ProblemKey::operator<=>(const ProblemKey& other) const {
  return strverscmp(text(), other.text()) <=> 0;
}

}  // namespace tilesweep
