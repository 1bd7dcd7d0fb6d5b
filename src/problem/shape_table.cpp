#include <algorithm>
#include <boost/tokenizer.hpp>
#include <cctype>
#include <map>

#include "problem/extents.h"
#include "problem/shape_formats.h"
#include "problem/text.h"
#include "support/error.h"

namespace tilesweep {
namespace {

enum class Column : std::uint8_t { m, n, k, batch, groups, family, dtype, a_type, w_type, output_type, bias };

std::optional<Column> column_titled(std::string_view title) {
  using enum Column;
  static const std::map<std::string, Column> columns{{"m", m},
                                                     {"n", n},
                                                     {"k", k},
                                                     {"b", batch},
                                                     {"batch", batch},
                                                     {"batchcount", batch},
                                                     {"groups", groups},
                                                     {"family", family},
                                                     {"bias", bias},
                                                     {"dtype", dtype},
                                                     {"indtype", dtype},
                                                     {"inputdtype", dtype},
                                                     {"qdtypea", a_type},
                                                     {"adtype", a_type},
                                                     {"qdtypew", w_type},
                                                     {"wdtype", w_type},
                                                     {"outdtype", output_type},
                                                     {"outputdtype", output_type}};
  std::string key = lower_case(title);
  std::erase_if(key, [](char c) { return c == ' ' || c == '_' || c == '-' || c == '#'; });
  const auto found = columns.find(key);
  return found == columns.end() ? std::nullopt : std::optional(found->second);
}

struct TableHeader {
  char delimiter = ',';
  std::size_t width = 0;
  std::map<Column, std::size_t> positions;
};

std::optional<TableHeader> as_header(std::string_view line) {
  // Most rows are ruled out without being split: they have no K that stands alone.
  const auto in_word = [&](std::size_t at) {
    return at < line.size() && std::isalnum(static_cast<unsigned char>(line[at])) != 0;
  };
  std::size_t k = line.find_first_of("kK");
  while (k != std::string_view::npos && (in_word(k - 1) || in_word(k + 1)))
    k = line.find_first_of("kK", k + 1);
  if (k == std::string_view::npos) return std::nullopt;

  for (const char delimiter : {',', ';', '\t', '|', ' '}) {
    const std::vector<std::string> titles = csv_fields(line, delimiter);
    TableHeader header{delimiter, titles.size()};
    std::string_view repeated;
    for (std::size_t i = 0; i < titles.size(); ++i) {
      const std::optional<Column> column = column_titled(titles[i]);
      if (column && !header.positions.emplace(*column, i).second) repeated = titles[i];
    }
    const auto has = [&](Column column) { return header.positions.contains(column); };
    if (!has(Column::m) || !has(Column::n) || !has(Column::k)) continue;
    if (!repeated.empty()) throw UsageError("the column {} repeats an earlier one", excerpt(repeated));
    return header;
  }
  return std::nullopt;
}

// Data frames write whole numbers as "16.0". Three zeros could be a German thousand, and are refused.
std::int64_t table_extent(std::string_view cell, std::string_view what) {
  if (cell.ends_with(".0") || cell.ends_with(".00")) cell = cell.substr(0, cell.rfind('.'));
  return parse_extent(cell, what);
}

bool table_flag(std::string_view cell) {
  const std::string word = lower_case(cell);
  if (word == "true" || word == "1" || word == "yes") return true;
  if (word == "false" || word == "0" || word == "no" || word == "none") return false;
  throw UsageError("bias is {}, but must be true or false", excerpt(cell));
}

// A spreadsheet's error values, such as #N/A and #REF!, start the same way and must not pass for comments.
bool is_table_comment(std::string_view line, char delimiter) {
  line = trim_blanks(line);
  const std::string_view first = line.substr(0, line.find(delimiter));
  const bool error_value = first == "#N/A" || (first.find(' ') == std::string_view::npos &&
                                               (first.ends_with('!') || first.ends_with('?')));
  return line.starts_with('#') && !error_value;
}

// Null for a row of empty cells.
std::optional<Shape> table_row(std::string_view line, const TableHeader& header) {
  if (std::ranges::count(line, '"') % 2 != 0) throw UsageError("a quote is not closed on this line");
  std::vector<std::string> cells = csv_fields(line, header.delimiter);
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  if (cells.empty()) return std::nullopt;
  if (cells.size() > header.width) {
    throw UsageError("{} fields, but the header has {}", cells.size(), header.width);
  }
  cells.resize(header.width);
  const auto cell = [&](Column column) {
    const auto found = header.positions.find(column);
    return found == header.positions.end() ? std::string_view() : cells[found->second];
  };

  Shape shape{.m = table_extent(cell(Column::m), "M"),
              .n = table_extent(cell(Column::n), "N"),
              .k = table_extent(cell(Column::k), "K"),
              .family = std::string(cell(Column::family))};
  if (!cell(Column::groups).empty()) shape.groups = table_extent(cell(Column::groups), "groups");
  if (!cell(Column::bias).empty()) shape.bias = table_flag(cell(Column::bias));

  // Beside a family or an 8-bit operand's own column, "dtype" is the type that is not 8-bit.
  const std::string_view dtype = cell(Column::dtype);
  const std::string_view output = cell(Column::output_type);
  const bool described =
      !shape.family.empty() || !cell(Column::a_type).empty() || !cell(Column::w_type).empty();
  if (described && output.empty() && recognise_dtype(dtype) != DType::fp8) {
    shape.set_types(cell(Column::a_type), cell(Column::w_type), dtype);
  } else {
    shape.set_types(cell(Column::a_type).empty() ? dtype : cell(Column::a_type), cell(Column::w_type),
                    output);
  }
  if (!cell(Column::batch).empty()) shape.set_batch(table_extent(cell(Column::batch), "the batch"));
  return shape;
}

}  // namespace

std::vector<std::string> csv_fields(std::string_view line, char delimiter) {
  using Separator = boost::escaped_list_separator<char>;
  const Separator separator("", std::string(1, delimiter), "\"");
  std::vector<std::string> fields;
  for (const std::string& field : boost::tokenizer<Separator, std::string_view::iterator>(line, separator)) {
    if (delimiter != ' ' || !field.empty()) fields.emplace_back(trim_blanks(field));
  }
  return fields;
}

void read_shape_table(std::string_view text, const ShapeSink& sink) {
  std::optional<TableHeader> header;
  for_each_text_line(text, [&](std::string_view line) {
    if (!header) header = as_header(line);
  });
  if (!header) throw UsageError("no line names the columns M, N and K, as in the header M,N,K");

  bool below_header = false;
  for_each_text_line(text, [&](std::string_view line) {
    // Files that were joined have a header each, and not always the same one.
    if (auto next = as_header(line)) {
      header = std::move(next);
      below_header = true;
      return;
    }
    if (is_table_comment(line, header->delimiter)) return;
    std::optional<Shape> shape;
    try {
      shape = table_row(line, *header);
    } catch (const UsageError&) {
      // Above the header stand titles, but also rows that another process logged first.
      if (below_header) throw;
    }
    if (shape) sink(std::move(*shape));
  });
}

}  // namespace tilesweep
