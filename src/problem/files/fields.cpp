#include "problem/files/fields.h"

#include <algorithm>
#include <cctype>
#include <functional>

#include "problem/extents.h"
#include "problem/text.h"

namespace tilesweep {
namespace {

bool in_field_name(unsigned char c) { return std::isalnum(c) != 0 || c == '_'; }
bool in_field_value(unsigned char c) { return in_field_name(c) || c == '.' || c == '-'; }
bool is_quote(char c) { return c == '"' || c == '\''; }

// Removes and returns the characters at the front that pass the test.
template <typename Test>
std::string_view take_while(std::string_view& text, Test test) {
  const std::string_view front(text.begin(), std::ranges::find_if_not(text, test));
  text.remove_prefix(front.size());
  return front;
}

}  // namespace

std::string bare_name(std::string_view name) {
  std::string bare = lower_case(name);
  std::erase_if(bare, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '#'; });
  return bare;
}

Fields Fields::of_pairs(std::string_view text) {
  Fields fields;
  while (!text.empty()) {
    take_while(text, std::not_fn(in_field_name));
    const std::string_view name = take_while(text, in_field_name);
    take_while(text, is_quote);
    if (text.find_first_of(":=") != 0) continue;
    text.remove_prefix(1);
    take_while(text, [](char c) { return c == ' ' || is_quote(c); });
    // What follows "INFO:" may be the next name, so the value stays in the text.
    std::string_view ahead = text;
    fields.add(name, take_while(ahead, in_field_value));
  }
  return fields;
}

Fields Fields::of_flags(std::string_view text) {
  std::vector<std::string_view> words = split_at(text, " \t=\"'\x1b");
  std::erase(words, std::string_view());
  Fields fields;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (take_while(words[i], [](char c) { return c == '-'; }).empty()) continue;
    fields.add(words[i], i + 1 == words.size() || words[i + 1].starts_with('-') ? "true" : words[i + 1]);
  }
  return fields;
}

void Fields::add(std::string_view name, std::string_view value) {
  if (!value.empty()) values_.try_emplace(bare_name(name), value);
}

std::string_view Fields::get(std::initializer_list<std::string_view> names,
                             std::string_view otherwise) const {
  for (const std::string_view name : names) {
    if (const auto found = values_.find(bare_name(name)); found != values_.end()) return found->second;
  }
  return otherwise;
}

std::int64_t Fields::extent(std::initializer_list<std::string_view> names) const {
  return parse_extent(get(names), *names.begin());
}

bool Fields::is_on(std::string_view name) const {
  const std::string value = lower_case(get({name}, "0"));
  return value != "0" && value != "false" && value != "none";
}

}  // namespace tilesweep
