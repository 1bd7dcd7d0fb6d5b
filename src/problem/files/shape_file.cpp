#include "problem/files/shape_file.h"

#include <array>
#include <utility>

#include "problem/files/line_formats.h"
#include "problem/files/shape_table.h"
#include "problem/text.h"
#include "support/distinct_list.h"
#include "support/error.h"

namespace tilesweep {
namespace {

// A spreadsheet's error values, such as #N/A and #REF!, start the same way and must not pass for comments.
bool is_blank_or_comment(std::string_view line) {
  static const Regex ignored(R"([\s,;|"]*+$|\s*+"?#(?!(N/A|[A-Z/0]++[!?])([\s,;|"]|$)))",
                             Regex::Anchor::start);
  return ignored.matches(line);
}

bool holds_log_lines(std::string_view text) {
  bool found = false;
  for_each_text_line(text, [&](std::string_view line, std::size_t /*number*/) {
    const LineFormat* format = found || is_blank_or_comment(line) ? nullptr : format_of_line(line);
    found = found || (format != nullptr && format->is_log);
  });
  return found;
}

// A shell command goes on after a backslash, and an item of a YAML list on lines that are indented.
bool may_go_on(std::string_view entry) {
  static const Regex item(R"(\s*+- ++(\{[^}]*+$|\w++:))", Regex::Anchor::start);
  return entry.ends_with('\\') ? entry.find("-bench") != std::string_view::npos : item.matches(entry);
}

bool goes_on_with(std::string_view entry, std::string_view line) {
  static const Regex members(R"(\s++([\w"'.]++[,}]|\w++:(\s|$)))", Regex::Anchor::start);
  return entry.ends_with('\\') || members.matches(line);
}

class ShapeFileReader {
 public:
  explicit ShapeFileReader(std::string_view text) : text_(text), is_log_(holds_log_lines(text)) {}

  std::vector<ListedShape> read() && {
    for_each_text_line(text_, [&](std::string_view line, std::size_t number) { join(line, number); });
    finish_entry();
    std::vector<ListedShape> shapes = std::move(shapes_).take();
    if (shapes.empty() && !table_ && !known_line_seen_) {
      throw UsageError("no line names the columns M, N and K, as in the header M,N,K, or is of a known log{}",
                       unread_.lines == 0 ? "" : "; " + unread_.shape.unservable);
    }
    if (shapes.empty() && unread_.lines > 0) throw UsageError("{}", unread_.shape.unservable);
    if (unread_.lines > 1) unread_.shape.unservable.insert(0, "the first is ");
    if (unread_.lines > 0) shapes.push_back(std::move(unread_));
    return shapes;
  }

 private:
  struct ShapeIdentity {
    static std::size_t hash(const ListedShape& listed) {
      const Shape& shape = listed.shape;
      const std::hash<std::string_view> of_bytes;
      const std::array sizes{shape.m, shape.n, shape.k, shape.groups.value_or(0)};
      return of_bytes({reinterpret_cast<const char*>(sizes.data()), sizeof sizes}) + of_bytes(shape.family) +
             of_bytes(shape.unservable);
    }
    static bool equal(const ListedShape& a, const ListedShape& b) { return a.shape == b.shape; }
  };

  void join(std::string_view line, std::size_t number) {
    if (!entry_.empty() && !goes_on_with(entry_, line)) finish_entry();
    line.remove_suffix(line.size() - line.find_last_not_of(" \t") - 1);
    if (entry_.empty()) {
      if (is_blank_or_comment(line)) {
        if (!is_log_) read_header(line, number);  // NumPy writes a header as a comment.
        return;
      }
      if (!is_log_ || !may_go_on(line)) return read_line(line, number);
      entry_number_ = number;
    } else if (entry_.ends_with('\\')) {
      entry_.back() = ' ';
    }
    entry_ += line;
    if (entry_.size() > kMaxLineBytes) throw UsageError("longer than the limit of {} bytes", kMaxLineBytes);
    if (!may_go_on(entry_)) finish_entry();
  }

  void finish_entry() {
    if (!entry_.empty()) read_line(std::exchange(entry_, {}), entry_number_);
  }

  void read_line(std::string_view line, std::size_t number) {
    const LineFormat* format = table_ && table_->has_sizes(line) ? nullptr : format_of_line(line);
    // A log, like the output of a bench program, holds other lines too. A list holds only titles and rows.
    const bool strict = !is_log_ && (table_ ? !table_->is_column_major() : known_line_seen_);
    if (format != nullptr) {
      known_line_seen_ = true;
      return attempt(number, !is_log_, [&] { return format->read(line); });
    }
    if (read_header(line, number)) return;
    if (table_ && (strict || table_->resembles_row(line))) {
      attempt(number, strict, [&] { return table_->row(line); });
    } else if (strict) {
      throw UsageError("expected a row such as GemmTunableOp_Half_TN,tn_4096_24_1024");
    } else if (mentions_product(line)) {
      count_unread(number, "its format is unknown, and so is which way round M and N are");
    }
  }

  bool read_header(std::string_view line, std::size_t number) {
    std::optional<ShapeTable> next = ShapeTable::with_header(line);
    if (!next) return false;
    const bool first = !std::exchange(table_, std::move(next));
    if (first && !is_log_) read_rows_above(number);
    return true;
  }

  // Another process may have logged its rows before the first one wrote the header.
  void read_rows_above(std::size_t header_number) {
    if (table_->is_column_major()) return;
    for_each_text_line(text_, [&](std::string_view line, std::size_t number) {
      if (number >= header_number || is_blank_or_comment(line) || !table_->resembles_row(line)) return;
      attempt(number, false, [&] { return table_->row(line); });
    });
  }

  template <typename Read>
  void attempt(std::size_t number, bool strict, Read read_shape) {
    std::optional<Shape> shape;
    try {
      shape = read_shape();
    } catch (const UsageError& error) {
      if (strict) throw;
      count_unread(number, error.what());
    }
    if (shape) add(std::move(*shape));
  }

  void count_unread(std::size_t number, std::string_view reason) {
    if (unread_.lines++ == 0) unread_.shape.unservable = fmt::format("line {}: {}", number, reason);
  }

  void add(Shape shape) {
    ++shapes_.add({std::move(shape)}).lines;
    if (shapes_.size() > kMaxDistinctShapes) {
      throw UsageError("more than the limit of {} distinct shapes", kMaxDistinctShapes);
    }
  }

  std::string_view text_;
  bool is_log_;
  bool known_line_seen_ = false;
  std::optional<ShapeTable>
      table_;          // Files that were joined have a header each, and not always the same one.
  std::string entry_;  // The lines so far of an entry that may have more.
  std::size_t entry_number_ = 0;
  DistinctList<ListedShape, ShapeIdentity> shapes_;
  ListedShape unread_;
};

}  // namespace

std::vector<ListedShape> parse_shape_file(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) {
    throw UsageError("this is binary or UTF-16; save it as UTF-8 text, such as CSV");
  }
  return ShapeFileReader(text).read();
}

}  // namespace tilesweep
