#include "families/manifest/source.h"

#include <algorithm>
#include <map>
#include <sstream>
#include <vector>

#include "device/kernel_source.h"
#include "support/error.h"
#include "support/files.h"

namespace tilesweep::manifest {
namespace {

constexpr std::size_t kMaxSourceBytes = std::size_t{16} << 20;
constexpr std::size_t kMaxIncludeDepth = 64;
constexpr std::string_view kElementHeader = "tilesweep/element.h";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Removes `word`, and the blanks before it, from the front of `text` if it is there.
bool take(std::string_view& text, std::string_view word) {
  const std::string_view rest = text.substr(std::min(text.size(), text.find_first_not_of(" \t")));
  if (rest.starts_with(word)) text = rest.substr(word.size());
  return rest.starts_with(word);
}

bool take_directive(std::string_view& line, std::string_view name, std::string_view next) {
  std::string_view rest = line;
  const bool found = take(rest, "#") && take(rest, name) && take(rest, next);
  if (found) line = rest;
  return found;
}

bool ends_in_comment(std::string_view line, bool in_comment) {
  char quote = 0;
  for (std::size_t i = 0; i < line.size(); ++i) {
    const std::string_view pair = line.substr(i, 2);
    if (quote != 0) {
      if (line[i] == quote) quote = 0;
      if (line[i] == '\\') ++i;
    } else if (pair == (in_comment ? "*/" : "/*")) {
      in_comment = !in_comment;
      ++i;
    } else if (!in_comment && pair == "//") {
      break;
    } else if (!in_comment && (line[i] == '"' || line[i] == '\'')) {
      quote = line[i];
    }
  }
  return in_comment;
}

// A file is copied in wherever it is included, since only the compiler knows which #if branches count.
class Inliner {
 public:
  std::string take_result() { return std::move(result_); }

  void add_file(const std::filesystem::path& path, const std::string& name) {
    const std::string text = read_file(path, kMaxSourceBytes);
    if (text.find('\0') != std::string::npos) throw UsageError("{} is not UTF-8 text", path.string());
    const std::filesystem::path identity = std::filesystem::weakly_canonical(path);
    // A file that includes itself has a guard, or it would never end.
    if (std::ranges::find(open_, identity) != open_.end()) return;
    if (open_.size() == kMaxIncludeDepth)
      throw UsageError("includes nest more than {} deep", kMaxIncludeDepth);
    open_.push_back(identity);
    add_text(text.starts_with(kByteOrderMark) ? text.substr(kByteOrderMark.size()) : text, path, name);
    open_.pop_back();
  }

 private:
  void add_text(const std::string& text, const std::filesystem::path& path, const std::string& name) {
    std::istringstream lines(text);
    bool guarded = false;
    bool in_comment = false;
    mark_line(1, name);
    std::string line;
    for (int number = 1; std::getline(lines, line); ++number) {
      if (line.ends_with('\r')) line.pop_back();
      std::string_view rest = line;
      if (!in_comment && !guarded && take_directive(rest, "pragma", "once")) {
        guarded = true;
        open_guard(open_.back());
        mark_line(number, name);
      } else if (!in_comment && std::ranges::count(line, '"') >= 2 && take_directive(rest, "include", "\"")) {
        const std::string included(rest.substr(0, rest.find('"')));
        rest.remove_prefix(included.size() + 1);
        add_include(included, path.parent_path() / included);
        mark_line(number, name);
      }
      in_comment = ends_in_comment(rest, in_comment);
      result_.append(rest).push_back('\n');
      if (result_.size() > kMaxSourceBytes)
        throw UsageError("with its includes it is over {} bytes", kMaxSourceBytes);
    }
    if (guarded) result_ += "#endif\n";
  }

  void add_include(const std::string& name, const std::filesystem::path& path) {
    std::error_code ignored;
    if (std::filesystem::is_regular_file(path, ignored)) {
      add_file(path, name);
    } else if (name == kElementHeader) {
      open_guard(name);
      result_ += kernel_source("common/element.h") + "#endif\n";
    } else {
      // In quotes, the compiler might find it in the working folder, and the hash would miss it.
      result_ += fmt::format("#include <{}>\n", name);
    }
  }

  void open_guard(const std::filesystem::path& file) {
    const std::size_t number = guards_.try_emplace(file, guards_.size()).first->second;
    result_ += fmt::format("#ifndef TILESWEEP_ONCE_{0}\n#define TILESWEEP_ONCE_{0}\n", number);
  }

  void mark_line(int number, const std::string& name) {
    result_ += fmt::format("#line {} {:?}\n", number, name);
  }

  std::string result_;
  std::vector<std::filesystem::path> open_;
  std::map<std::filesystem::path, std::size_t> guards_;
};

}  // namespace

std::string read_with_includes(const std::filesystem::path& path) {
  Inliner inliner;
  inliner.add_file(path, path.filename());
  return inliner.take_result();
}

}  // namespace tilesweep::manifest
