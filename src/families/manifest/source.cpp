#include "families/manifest/source.h"

#include <algorithm>
#include <map>
#include <sstream>

#include "device/kernel_source.h"
#include "support/error.h"
#include "support/files.h"

namespace tilesweep::manifest {
namespace {

constexpr std::size_t kMaxSourceBytes = std::size_t{16} << 20;
constexpr int kMaxIncludeDepth = 64;
constexpr const char* kElementHeader = "tilesweep/element.h";
constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

// Removes `word`, and the blanks before it, from the front of `text` if it is there.
bool take(std::string_view& text, std::string_view word) {
  const std::string_view rest = text.substr(std::min(text.size(), text.find_first_not_of(" \t")));
  if (rest.starts_with(word)) text = rest.substr(word.size());
  return rest.starts_with(word);
}

// Copies each file once, and points its #include lines at the other copies. It does not preprocess, so it
// also copies files that only a comment or a false #if includes.
class HeaderCollector {
 public:
  Program::Headers take_headers() { return std::move(headers_); }

  // Returns the copy's name. `spelling` is the file's name in the compiler's messages.
  std::string add_file(const std::filesystem::path& path, const std::string& spelling, int depth) {
    const auto [known, is_new] = names_.try_emplace(std::filesystem::weakly_canonical(path),
                                                    fmt::format("tilesweep_source_{}", names_.size()));
    if (!is_new) return known->second;
    if (depth == kMaxIncludeDepth) throw UsageError("includes nest more than {} deep", kMaxIncludeDepth);
    std::string text = read_file(path, kMaxSourceBytes);
    if (text.find('\0') != std::string::npos) throw UsageError("{} is not UTF-8 text", path.string());
    bytes_ += text.size();
    if (bytes_ > kMaxSourceBytes) throw UsageError("with its includes it is over {} bytes", kMaxSourceBytes);
    if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());

    std::string copy = fmt::format("#line 1 {:?}\n", spelling);
    std::istringstream lines(text);
    for (std::string line; std::getline(lines, line);) {
      if (line.ends_with('\r')) line.pop_back();
      std::string_view rest = line;
      if (take(rest, "#") && take(rest, "include") && take(rest, "\"") && rest.find('"') != rest.npos) {
        const std::string name(rest.substr(0, rest.find('"')));
        // In quotes, the compiler might find a name in the working folder, and the hash would miss that file.
        line = fmt::format("#include <{}>{}", resolve(path.parent_path(), name, depth + 1),
                           rest.substr(name.size() + 1));
      }
      copy.append(line).push_back('\n');
    }
    headers_[known->second] = std::move(copy);
    return known->second;
  }

 private:
  // A name that is not local is left to the compiler's own search.
  std::string resolve(const std::filesystem::path& folder, const std::string& name, int depth) {
    std::error_code ignored;
    if (std::filesystem::is_regular_file(folder / name, ignored)) return add_file(folder / name, name, depth);
    if (name != kElementHeader) return name;
    return headers_.try_emplace("tilesweep_element.h", "#pragma once\n" + kernel_source("common/element.h"))
        .first->first;
  }

  Program::Headers headers_;
  std::map<std::filesystem::path, std::string> names_;
  std::size_t bytes_ = 0;
};

}  // namespace

std::string Source::contents() const {
  std::string all;
  for (const auto& [name, header] : headers) all += header;
  return all;
}

Source read_with_includes(const std::filesystem::path& path) {
  HeaderCollector collector;
  const std::string name = collector.add_file(path, path.filename(), 0);
  return {fmt::format("#include <{}>\n", name), collector.take_headers()};
}

}  // namespace tilesweep::manifest
