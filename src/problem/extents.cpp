#include "problem/extents.h"

#include <fmt/ranges.h>

#include <charconv>

#include "problem/problem.h"
#include "problem/text.h"
#include "support/error.h"

namespace tilesweep {

std::int64_t parse_extent(std::string_view text, std::string_view what) {
  std::int64_t value = 0;
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || stop != text.data() + text.size() || value < 1 || value > kMaxExtent) {
    throw UsageError("{} is {}, but must be a whole number from 1 to {}", what, excerpt(text), kMaxExtent);
  }
  return value;
}

std::vector<std::int64_t> parse_extents(std::string_view text, std::string_view axes) {
  const std::vector<std::string_view> parts = split_at(text, "xX");
  if (parts.size() != axes.size()) {
    throw UsageError("the shape {} must have the form {}", excerpt(text), fmt::join(axes, "x"));
  }
  std::vector<std::int64_t> extents;
  extents.reserve(parts.size());
  for (std::size_t i = 0; i < parts.size(); ++i) {
    extents.push_back(parse_extent(parts[i], fmt::format("{} in {}", axes[i], excerpt(text))));
  }
  return extents;
}

}  // namespace tilesweep
