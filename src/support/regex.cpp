#include "support/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>

#include "support/error.h"

namespace tilesweep {
namespace {

constexpr std::uint32_t kMostSteps = 1'000'000;
constexpr std::uint32_t kMostHeapKiB = 16'384;

UsageError regex_error(std::string pattern, int code) {
  std::array<char, 256> reason{};
  pcre2_get_error_message(code, reinterpret_cast<PCRE2_UCHAR*>(reason.data()), reason.size());
  std::ranges::replace_if(
      pattern, [](char c) { return c < ' ' || c > '~'; }, '?');
  return UsageError("the regular expression '{:.100}' fails: {}", pattern, reason.data());
}

}  // namespace

Regex::Regex(std::string pattern, Anchor anchor) : pattern_(std::move(pattern)) {
  int error = 0;
  PCRE2_SIZE offset = 0;
  const std::uint32_t options = PCRE2_DOLLAR_ENDONLY | (anchor == Anchor::start ? PCRE2_ANCHORED : 0);
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern_.data()), pattern_.size(), options, &error,
                            &offset, nullptr),
              pcre2_code_free);
  if (!code_) throw regex_error(pattern_, error);
}

bool Regex::matches(std::string_view text) const {
  // PCRE2 keeps its backtracking frames here, so that a match allocates nothing.
  thread_local const std::shared_ptr<pcre2_match_data> frames(pcre2_match_data_create(1, nullptr),
                                                              pcre2_match_data_free);
  thread_local const std::shared_ptr<pcre2_match_context> limits(pcre2_match_context_create(nullptr),
                                                                 pcre2_match_context_free);
  pcre2_set_match_limit(limits.get(), kMostSteps);
  pcre2_set_heap_limit(limits.get(), kMostHeapKiB);
  const int result = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data()),
                                 text.size(), 0, 0, frames.get(), limits.get());
  if (result < PCRE2_ERROR_NOMATCH) throw regex_error(pattern_, result);
  return result >= 0;
}

}  // namespace tilesweep
