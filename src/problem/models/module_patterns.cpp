#include "problem/models/module_patterns.h"

#include <fmt/format.h>

#include <algorithm>

#include "problem/text.h"
#include "support/error.h"

namespace tilesweep {
namespace {

// Each match is bounded, but a file can hold very many patterns.
constexpr std::chrono::seconds kMostMatchingTime{10};

// ModelOpt writes * as a shell does, and others write .* for the same. So "layers.1.*" is not "layers.10".
std::string wildcards_as_regex(std::string_view entry) {
  if (entry.starts_with(".*")) entry.remove_prefix(1);
  if (entry.ends_with(".*")) entry.remove_suffix(2);
  std::string pattern;
  for (const char c : entry) pattern += c == '*' ? ".*" : c == '.' ? "\\." : std::string(1, c);
  return pattern;
}

}  // namespace

void ModulePatterns::add(std::string entry) {
  if (entry.starts_with("re:")) {
    patterns_.emplace_back(entry.substr(entry.find(':') + 1), Regex::Anchor::start);
    return;
  }
  const bool is_regex = entry.find_first_of("\\^$()[]{}|+?") != std::string::npos;
  if (syntax_ == Syntax::loose && entry.ends_with(".weight")) entry.resize(entry.rfind('.'));
  if (syntax_ == Syntax::loose && (is_regex || entry.find('*') != std::string::npos)) {
    // As in transformers, a match ends where a part of the name does.
    patterns_.emplace_back(
        fmt::format(R"((?:^|\.)(?:{})(?:(?<=\.)|\.|$))", is_regex ? entry : wildcards_as_regex(entry)));
    return;
  }
  if (syntax_ == Syntax::loose && entry.ends_with('.')) entry.pop_back();
  names_.insert(std::move(entry));
}

void ModulePatterns::check_time() const {
  if (std::chrono::steady_clock::now() - created_ > kMostMatchingTime) {
    throw UsageError("the patterns of quantization_config take more than {} s to match",
                     kMostMatchingTime.count());
  }
}

bool ModulePatterns::lists(std::string_view module) const {
  check_time();
  if (syntax_ == Syntax::exact) return names_.contains(module);
  const std::vector<std::string_view> parts = split_at(module, ".");
  for (auto first = parts.begin(); first != parts.end(); ++first) {
    for (auto last = first; last != parts.end(); ++last) {
      if (names_.contains(std::string_view(first->begin(), last->end()))) return true;
    }
  }
  return false;
}

bool ModulePatterns::covers(std::string_view module) const {
  return lists(module) || std::ranges::any_of(patterns_, [&](const Regex& pattern) {
           check_time();
           return pattern.matches(module);
         });
}

}  // namespace tilesweep
