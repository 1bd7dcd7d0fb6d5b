#include "problem/text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "support/error.h"

namespace tilesweep {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  std::ranges::transform(lower, lower.begin(), [](unsigned char c) { return std::tolower(c); });
  return lower;
}

std::string_view trim_blanks(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::vector<std::string_view> split_at(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> pieces;
  while (true) {
    const std::size_t end = text.find_first_of(separators);
    pieces.push_back(text.substr(0, end));
    if (end == std::string_view::npos) return pieces;
    text.remove_prefix(end + 1);
  }
}

std::vector<std::string> csv_fields(std::string_view line, char delimiter) {
  std::vector<std::string> fields(1);
  bool quoted = false;
  for (const char c : line) {
    if (c == '"') {
      quoted = !quoted;
    } else if (c == delimiter && !quoted) {
      fields.emplace_back();
    } else {
      fields.back() += c;
    }
  }
  if (delimiter == ' ') std::erase(fields, "");
  for (std::string& field : fields) field = std::string(trim_blanks(field));
  return fields;
}

std::string alternatives(std::span<const std::string> words) {
  if (words.size() < 2) return words.empty() ? "" : words.front();
  return fmt::format("{} or {}", fmt::join(words.first(words.size() - 1), ", "), words.back());
}

std::string excerpt(std::string_view text) {
  constexpr std::size_t kLongest = 48;
  const auto unprintable = [](unsigned char c) { return std::isprint(c) == 0; };
  std::string shown(text.substr(0, kLongest));
  std::ranges::replace_if(shown, unprintable, '?');
  return fmt::format("'{}{}'", shown, text.size() > kLongest ? "..." : "");
}

void for_each_text_line(std::string_view text,
                        const std::function<void(std::string_view, std::size_t)>& visit) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  for (std::size_t number = 1; !text.empty(); ++number) {
    if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
    const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
    text.remove_prefix(line.size());
    if (!text.empty()) text.remove_prefix(text.starts_with("\r\n") ? 2 : 1);
    try {
      if (line.size() > kMaxLineBytes) throw UsageError("longer than the limit of {} bytes", kMaxLineBytes);
      if (!trim_blanks(line).empty()) visit(line, number);
    } catch (const UsageError& error) {
      throw UsageError("line {}: {}", number, error.what());
    }
  }
}

}  // namespace tilesweep
