// The keys of a table and the ranges of M that they serve.
#pragma once

#include <compare>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tilesweep {

// The values of M that keys may name: positive, ascending and distinct.
using Bounds = std::vector<std::int64_t>;

// 1, 4, 8, 16, ... 8192.
const Bounds& standard_bounds();

// M rounded up to one of eight steps a doubling. The cost model is asked only at these, so that a server with
// ever-changing batches needs few kernels.
std::int64_t next_step_of_m(std::int64_t m);
// Those steps up to 16,384: 1, 4, 8, 16, 24, ... 128, 144, ...
const Bounds& fine_bounds();

inline constexpr std::int64_t kUnbounded = std::numeric_limits<std::int64_t>::max();

// The values of M from `low` to `high`, both included.
struct Bucket {
  std::int64_t low = 1;
  std::int64_t high = kUnbounded;

  bool holds(std::int64_t m) const { return low <= m && m <= high; }
  // The largest M worth measuring: `high`, or twice the last bound in the bucket that has no end.
  std::int64_t top() const { return high == kUnbounded ? 2 * (low - 1) : high; }
  // "M = 1", "M = 5..8" or "M >= 8193".
  std::string text() const;
  bool operator==(const Bucket&) const = default;
};

// A bucket that ends at each bound, then one with no end: 1, 2..4, 5..8, ... 8193 and up.
std::vector<Bucket> buckets_of(const Bounds& bounds);
// The index in buckets_of(bounds) of the bucket that holds `m`.
std::size_t bucket_index(const Bounds& bounds, std::int64_t m);

// M_LEQ_<bound>, M_GEQ_<bound> or any.
struct Key {
  enum class Kind : std::uint8_t { leq, geq, any };

  Kind kind = Kind::any;
  std::int64_t bound = 0;

  // Takes only the spelling that text() gives, since a loader asks for no other.
  static std::optional<Key> parse(std::string_view text);
  std::string text() const;
  bool matches(std::int64_t m) const;
  // Whether no loader asks for it, because its bound is not one of `bounds`.
  bool dead(const Bounds& bounds) const;
  // The order in which a loader tries keys: M_LEQ ascending, M_GEQ descending, any.
  std::strong_ordering operator<=>(const Key& other) const;
  bool operator==(const Key&) const = default;
};

// The lookup rule: which of a table's keys serves `m`, if any does.
std::optional<Key> serving_key(std::span<const Key> keys, const Bounds& bounds, std::int64_t m);

struct Span {
  Bucket range;
  std::optional<Key> key;
};

// Every M from 1 up, divided into the longest ranges that have the same serving_key.
std::vector<Span> spans_of(std::span<const Key> keys, const Bounds& bounds);

}  // namespace tilesweep
