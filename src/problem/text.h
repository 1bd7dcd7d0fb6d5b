#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilesweep {

inline constexpr std::size_t kMaxLineBytes = 65536;

std::string lower_case(std::string_view text);
std::string_view trim_blanks(std::string_view text);

// The pieces between separators, empty ones included.
std::vector<std::string_view> split_at(std::string_view text, std::string_view separators);

// The fields of a line of CSV, without quotes and padding. A run of spaces counts as one delimiter.
std::vector<std::string> csv_fields(std::string_view line, char delimiter);

// "a, b or c"
std::string alternatives(std::span<const std::string> words);

// A user's text in quotes, cut short and with unprintable bytes replaced, so that it fits a one-line message.
std::string excerpt(std::string_view text);

// Calls `visit` with each line that is not blank, and its number. Lines end in LF, CRLF or CR. A UsageError
// from `visit`, or for a line past kMaxLineBytes, comes out with the line's number in front.
void for_each_text_line(std::string_view text,
                        const std::function<void(std::string_view, std::size_t)>& visit);

}  // namespace tilesweep
