#include "report/text_table.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>

namespace tilesweep {

TextTable::TextTable(std::vector<Column> columns) : columns_(std::move(columns)), rows_(1) {
  for (const Column& column : columns_) rows_.front().push_back(column.heading);
}

void TextTable::add_row(std::vector<std::string> cells) {
  cells.resize(columns_.size());
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::string TextTable::text() const {
  std::vector<std::size_t> widths(columns_.size());
  for (const auto& row : rows_) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows_) {
    std::string line;
    for (std::size_t i = 0; i < row.size(); ++i) {
      line += columns_[i].align == Align::left ? fmt::format("{:<{}}  ", row[i], widths[i])
                                               : fmt::format("{:>{}}  ", row[i], widths[i]);
    }
    text += line.erase(line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string printable(std::string_view text) {
  std::string result(text);
  std::ranges::replace_if(
      result, [](unsigned char byte) { return std::iscntrl(byte) != 0; }, ' ');
  return result;
}

std::string config_summary(std::string_view config) {
  const auto parameters = nlohmann::json::parse(config);
  std::vector<std::string> words;
  for (const auto& [name, value] : parameters.items()) {
    words.push_back(name + '=' + (value.is_string() ? value.get<std::string>() : value.dump()));
  }
  return fmt::to_string(fmt::join(words, " "));
}

}  // namespace tilesweep
