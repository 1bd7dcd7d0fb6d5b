#pragma once

#include <memory>
#include <string>
#include <string_view>

struct pcre2_real_code_8;

namespace tilesweep {

// A regular expression in the syntax that Perl and Python share. Its time and memory are bounded, so it may
// come from a user's file.
class Regex {
 public:
  enum class Anchor : bool { anywhere, start };

  // Throws UsageError if the pattern is malformed.
  explicit Regex(std::string pattern, Anchor anchor = Anchor::anywhere);

  // Throws UsageError if the pattern backtracks without end.
  bool matches(std::string_view text) const;

 private:
  std::string pattern_;
  std::shared_ptr<pcre2_real_code_8> code_;
};

}  // namespace tilesweep
