#include "problem/files/shape_table.h"

#include <algorithm>

#include "problem/extents.h"
#include "problem/files/blas_call.h"
#include "problem/text.h"
#include "support/error.h"
#include "support/regex.h"

namespace tilesweep {

enum class ShapeTable::Column : std::uint8_t {
  m,
  n,
  k,
  batch,
  groups,
  family,
  dtype,
  a_type,
  w_type,
  output_type,
  bias,
  output_stride,
};

namespace {

bool is_numeric(std::string_view cell) {
  return !cell.empty() && cell.find_first_not_of("0123456789.") == std::string_view::npos;
}

// Data frames write whole numbers as "16.0". Three zeros could be a German thousand, and stay.
std::string_view without_zero_fraction(std::string_view cell) {
  return cell.ends_with(".0") || cell.ends_with(".00") ? cell.substr(0, cell.rfind('.')) : cell;
}

std::int64_t table_extent(std::string_view cell, std::string_view what) {
  return parse_extent(without_zero_fraction(cell), what);
}

bool table_flag(std::string_view cell) {
  const std::string word = lower_case(cell);
  if (word == "true" || word == "1" || word == "yes") return true;
  if (word == "false" || word == "0" || word == "no" || word == "none") return false;
  throw UsageError("bias is {}, but must be true or false", excerpt(cell));
}

// hipblaslt-bench puts a number such as "[0]:" in front of its header.
std::string bare_title(std::string_view title) {
  return bare_name(title.starts_with('[') ? title.substr(title.find(':') + 1) : title);
}

}  // namespace

std::optional<ShapeTable::Column> ShapeTable::column_titled(std::string_view title) {
  using enum Column;
  static const std::map<std::string_view, Column> columns{{"m", m},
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
                                                          {"outputdtype", output_type},
                                                          {"ldc", output_stride}};
  const auto found = columns.find(title);
  return found == columns.end() ? std::nullopt : std::optional(found->second);
}

std::optional<ShapeTable> ShapeTable::with_header(std::string_view line) {
  // Most lines are ruled out without being split: they have no K that stands alone, or give it a value.
  static const Regex lone_k(R"((?i)(?<![a-z0-9])k(?![a-z0-9]| *[:=]| +\d+( |$)))");
  if (!lone_k.matches(line)) return std::nullopt;

  for (const char delimiter : {',', ';', '\t', '|', ' '}) {
    ShapeTable table;
    table.delimiter_ = delimiter;
    std::string repeated;
    for (const std::string& title : csv_fields(line, delimiter)) {
      const std::optional<Column> column = column_titled(table.titles_.emplace_back(bare_title(title)));
      if (column && !table.positions_.emplace(*column, table.titles_.size() - 1).second) repeated = title;
    }
    const auto has = [&](Column column) { return table.positions_.contains(column); };
    if (!has(Column::m) || !has(Column::n) || !has(Column::k)) continue;
    if (!repeated.empty()) throw UsageError("the column {} repeats an earlier one", excerpt(repeated));
    table.find_orientation();
    return table;
  }
  return std::nullopt;
}

void ShapeTable::find_orientation() {
  const auto has_any = [&](std::initializer_list<std::string_view> titles) {
    return std::ranges::find_first_of(titles_, titles) != titles_.end();
  };
  const bool transposes = has_any({"transa", "transposea"}) && has_any({"transb", "transposeb"});
  const bool from_bench = has_any({"atype", "hipblasltgflops", "rocblasgflops"});
  column_major_ = transposes && (from_bench || has_any({"lda", "ldc"}));
  if (!column_major_ && (from_bench || has_any({"transa", "transb", "transposea", "transposeb"}))) {
    throw UsageError(
        "the columns do not say which way round M and N are: keep transA, transB and lda as a BLAS bench "
        "prints them, or keep only M for the activations' rows, N, K and dtype");
  }
}

std::vector<std::string> ShapeTable::cells_of(std::string_view line) const {
  std::vector<std::string> cells = csv_fields(line, delimiter_);
  // In "# M N K" the # may head a column of row numbers, or only mark the line as NumPy does.
  if (delimiter_ == ' ' && titles_.front().empty() && cells.size() < titles_.size())
    cells.emplace(cells.begin());
  return cells;
}

std::string_view ShapeTable::cell(const std::vector<std::string>& cells, Column column) const {
  const auto found = positions_.find(column);
  return found == positions_.end() || found->second >= cells.size() ? std::string_view()
                                                                    : cells[found->second];
}

bool ShapeTable::has_sizes(std::string_view line) const {
  const std::vector<std::string> cells = cells_of(line);
  return std::ranges::all_of(std::initializer_list<Column>{Column::m, Column::n, Column::k},
                             [&](Column column) { return is_numeric(cell(cells, column)); });
}

bool ShapeTable::resembles_row(std::string_view line) const {
  const std::vector<std::string> cells = cells_of(line);
  return cells.size() >= 3 && std::ranges::count_if(cells, is_numeric) >= 2;
}

std::optional<Shape> ShapeTable::row(std::string_view line) const {
  if (std::ranges::count(line, '"') % 2 != 0) throw UsageError("a quote is not closed on this line");
  std::vector<std::string> cells = cells_of(line);
  if (column_major_ && cells.size() < titles_.size()) throw UsageError("the row is cut off");
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  if (cells.size() > titles_.size()) {
    throw UsageError("{} fields, but the header has {}", cells.size(), titles_.size());
  }
  if (!column_major_) return row_major_shape(cells);

  Fields call;
  for (std::size_t i = 0; i < cells.size(); ++i) call.add(titles_[i], without_zero_fraction(cells[i]));
  std::optional<Shape> shape = blas_call_shape(call);
  if (shape && !call.get({"ldc"}).empty() && call.extent({"ldc"}) < shape->n) {
    throw UsageError("ldc is less than M, so this is not the column-major call that its columns suggest");
  }
  return shape;
}

Shape ShapeTable::row_major_shape(const std::vector<std::string>& cells) const {
  const auto at = [&](Column column) { return cell(cells, column); };
  Shape shape{.m = table_extent(at(Column::m), "M"),
              .n = table_extent(at(Column::n), "N"),
              .k = table_extent(at(Column::k), "K"),
              .family = std::string(at(Column::family))};
  if (!at(Column::groups).empty()) shape.groups = table_extent(at(Column::groups), "groups");
  if (!at(Column::bias).empty()) shape.bias = table_flag(at(Column::bias));
  if (shape.m != shape.n && at(Column::output_stride) == at(Column::m)) {
    throw UsageError("ldc is M, as in a column-major call: add its transA and transB, or exchange M and N");
  }

  // Beside a family or an 8-bit operand's own column, "dtype" is the type that is not 8-bit.
  const std::string_view dtype = at(Column::dtype);
  const std::string_view output = at(Column::output_type);
  const bool described = !shape.family.empty() || !at(Column::a_type).empty() || !at(Column::w_type).empty();
  if (described && output.empty() && recognise_dtype(dtype) != DType::fp8) {
    shape.set_types(at(Column::a_type), at(Column::w_type), dtype);
  } else {
    shape.set_types(at(Column::a_type).empty() ? dtype : at(Column::a_type), at(Column::w_type), output);
  }
  if (!at(Column::batch).empty()) shape.set_batch(table_extent(at(Column::batch), "the batch"));
  return shape;
}

}  // namespace tilesweep
