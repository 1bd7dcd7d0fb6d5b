#include "device/kernel_source.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <mutex>
#include <set>

#include "support/embedded.h"
#include "support/hash.h"

namespace tilesweep {

std::span<const EmbeddedFile> kernel_files();

namespace {

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  return line;
}

void inline_includes(std::string_view name, std::set<std::string_view>& seen, std::string& source) {
  constexpr std::string_view kInclude = "#include \"kernels/";
  if (!seen.insert(name).second) return;
  for (std::string_view text = embedded_text(kernel_files(), name); !text.empty();) {
    std::string_view line = take_line(text);
    if (line.starts_with(kInclude)) {
      line.remove_prefix(kInclude.size());
      inline_includes(line.substr(0, line.find('"')), seen, source);
    } else if (line != "#pragma once") {
      source.append(line).push_back('\n');
    }
  }
}

}  // namespace

const std::string& kernel_source(std::string_view name) {
  static std::mutex mutex;
  static std::map<std::string, std::string, std::less<>> sources;
  const std::lock_guard lock(mutex);
  if (const auto known = sources.find(name); known != sources.end()) return known->second;
  std::set<std::string_view> seen;
  std::string source;
  inline_includes(name, seen, source);
  return sources.emplace(name, std::move(source)).first->second;
}

std::string source_hash(std::string_view source) {
  std::string code;
  while (!source.empty()) {
    const std::string_view line = take_line(source);
    std::ranges::copy_if(line.substr(0, line.find("//")), std::back_inserter(code),
                         [](unsigned char c) { return std::isspace(c) == 0; });
  }
  return content_hash(code).substr(0, 16);
}

}  // namespace tilesweep
