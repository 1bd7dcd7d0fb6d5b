#include "configs/buckets.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>

#include "support/arithmetic.h"

namespace tilesweep {

const Bounds& standard_bounds() {
  static const Bounds bounds{1, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192};
  return bounds;
}

std::int64_t next_step_of_m(std::int64_t m) {
  const auto eighth = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(m)) / 8);
  return m == 1 ? 1 : round_up(m, std::max<std::int64_t>(eighth, m <= 4 ? 4 : 8));
}

const Bounds& fine_bounds() {
  static const Bounds bounds = [] {
    Bounds steps;
    for (std::int64_t m = 1; m <= 2 * standard_bounds().back(); m = next_step_of_m(m + 1)) steps.push_back(m);
    return steps;
  }();
  return bounds;
}

std::string Bucket::text() const {
  if (high == kUnbounded) return fmt::format("M >= {}", low);
  return low == high ? fmt::format("M = {}", low) : fmt::format("M = {}..{}", low, high);
}

std::vector<Bucket> buckets_of(const Bounds& bounds) {
  std::vector<Bucket> buckets(1);
  for (const std::int64_t bound : bounds) {
    buckets.back().high = bound;
    buckets.push_back({bound + 1, kUnbounded});
  }
  return buckets;
}

std::size_t bucket_index(const Bounds& bounds, std::int64_t m) {
  return std::ranges::lower_bound(bounds, m) - bounds.begin();
}

std::optional<Key> Key::parse(std::string_view text) {
  Key key;
  constexpr std::size_t kPrefixSize = std::string_view("M_LEQ_").size();
  if (text.size() > kPrefixSize) {
    key.kind = text.starts_with("M_LEQ_") ? Kind::leq : Kind::geq;
    std::from_chars(text.data() + kPrefixSize, text.data() + text.size(), key.bound);
  }
  if (key.bound < 0 || key.text() != text) return std::nullopt;
  return key;
}

std::string Key::text() const {
  if (kind == Kind::any) return "any";
  return (kind == Kind::leq ? "M_LEQ_" : "M_GEQ_") + std::to_string(bound);
}

bool Key::matches(std::int64_t m) const {
  return kind == Kind::any || (kind == Kind::leq ? m <= bound : m >= bound);
}

bool Key::dead(const Bounds& bounds) const {
  return kind != Kind::any && !std::ranges::binary_search(bounds, bound);
}

std::strong_ordering Key::operator<=>(const Key& other) const {
  if (kind != other.kind) return kind <=> other.kind;
  return kind == Kind::geq ? other.bound <=> bound : bound <=> other.bound;
}

std::optional<Key> serving_key(std::span<const Key> keys, const Bounds& bounds, std::int64_t m) {
  std::optional<Key> first;
  for (const Key& key : keys) {
    if (key.matches(m) && (!first || key < *first) && !key.dead(bounds)) first = key;
  }
  return first;
}

std::vector<Span> spans_of(std::span<const Key> keys, const Bounds& bounds) {
  // The answer can change only where a key starts or stops matching.
  std::vector<std::int64_t> starts{1};
  for (const Key& key : keys) {
    if (key.kind == Key::Kind::any || key.dead(bounds)) continue;
    starts.push_back(key.kind == Key::Kind::leq ? key.bound + 1 : key.bound);
  }
  std::ranges::sort(starts);
  std::vector<Span> spans;
  for (const std::int64_t start : starts) {
    const std::optional<Key> key = serving_key(keys, bounds, start);
    if (!spans.empty() && spans.back().key == key) continue;
    if (!spans.empty()) spans.back().range.high = start - 1;
    spans.push_back({{start, kUnbounded}, key});
  }
  return spans;
}

}  // namespace tilesweep
