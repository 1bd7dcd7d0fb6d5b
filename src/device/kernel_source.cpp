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

void inline_includes(std::string_view text, std::set<std::string_view>& seen, std::string& source) {
  constexpr std::string_view kInclude = "#include \"kernels/";
  while (!text.empty()) {
    std::string_view line = take_line(text);
    if (line.starts_with(kInclude)) {
      line.remove_prefix(kInclude.size());
      const std::string_view name = line.substr(0, line.find('"'));
      if (seen.insert(name).second) inline_includes(embedded_text(kernel_files(), name), seen, source);
    } else if (line != "#pragma once") {
      source.append(line).push_back('\n');
    }
  }
}

}  // namespace

std::string with_kernel_includes(std::string_view text) {
  std::set<std::string_view> seen;
  std::string source;
  inline_includes(text, seen, source);
  return source;
}

const std::string& kernel_source(std::string_view name) {
  static std::mutex mutex;
  static std::map<std::string, std::string, std::less<>> sources;
  const std::lock_guard lock(mutex);
  if (const auto known = sources.find(name); known != sources.end()) return known->second;
  return sources.emplace(name, with_kernel_includes(embedded_text(kernel_files(), name))).first->second;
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
