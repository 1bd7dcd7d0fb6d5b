#include "configs/nearest/nearest_table.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <numeric>

#include "problem/text.h"

namespace tilesweep {
namespace {

// The loaders call Python's int() on each key, which allows blanks, a sign and leading zeros.
std::optional<std::int64_t> m_of_key(std::string_view key) {
  constexpr std::int64_t kLargest = std::int64_t{1} << 60;
  key = trim_blanks(key);
  if (key.starts_with('+')) key.remove_prefix(1);
  std::int64_t m = 0;
  const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), m);
  if (error != std::errc() || end != key.data() + key.size() || m < 0 || m > kLargest) return std::nullopt;
  return m;
}

}  // namespace

std::vector<Bucket> nearest_ranges(const std::vector<std::int64_t>& keys) {
  std::vector<std::size_t> ascending(keys.size());
  std::iota(ascending.begin(), ascending.end(), 0);
  std::ranges::sort(ascending, {}, [&](std::size_t i) { return keys[i]; });
  std::vector<Bucket> ranges(keys.size());
  for (std::size_t i = 1; i < ascending.size(); ++i) {
    const std::size_t below = ascending[i - 1];
    const std::size_t above = ascending[i];
    ranges[below].high = (keys[below] + keys[above] - (below < above ? 0 : 1)) / 2;
    ranges[above].low = ranges[below].high + 1;
  }
  return ranges;
}

NearestTable::NearestTable(std::string file, NearestName name, Document document)
    : file_(std::move(file)), name_(std::move(name)), document_(std::move(document)) {
  faults_ = std::move(document_.faults);
  for (Finding& fault : faults_) fault.file = file_;
  if (!document_.parsed) return;
  if (!document_.root.is_object()) {
    faults_.push_back(error("schema", {}, "the file is not a JSON object", "map values of M to configs"));
    return;
  }
  for (const std::string& key : document_.keys) read_key(key);

  std::vector<std::int64_t> sizes(entries_.size());
  std::ranges::transform(entries_, sizes.begin(), &Entry::m);
  const std::vector<Bucket> ranges = nearest_ranges(sizes);
  for (std::size_t i = 0; i < ranges.size(); ++i) entries_[i].range = ranges[i];
  std::ranges::sort(entries_, {}, &Entry::m);
}

void NearestTable::read_key(const std::string& key) {
  const bool drops_version = name_.library == Library::vllm && name_.is_moe() && name_.backend.empty();
  if (key == kTritonVersionKey && drops_version) return;
  const std::optional<std::int64_t> m = m_of_key(key);
  if (!m) {
    faults_.push_back(
        error("unknown-key", key,
              fmt::format("{} reads every key of this file as a value of M", library_title(name_.library)),
              "remove it, or make it a whole number"));
  } else if (const auto same = std::ranges::find(entries_, *m, &Entry::m); same != entries_.end()) {
    faults_.push_back(
        error("duplicate-key", key,
              fmt::format("it is the same M as {}, and the loader sees only the last", same->key),
              "remove one of them"));
    same->key = key;
  } else {
    entries_.push_back({*m, key});
  }
}

const NearestTable::Entry* NearestTable::serving(std::int64_t m) const {
  const auto found =
      std::ranges::find_if(entries_, [m](const Entry& entry) { return m <= entry.range.high; });
  return found == entries_.end() ? nullptr : &*found;
}

Finding NearestTable::error(std::string_view rule, const std::string& key, std::string message,
                            std::string remedy, const std::string& parameter) const {
  return {file_,
          document_.line_of(key, parameter),
          key,
          Severity::error,
          std::string(rule),
          std::move(message),
          std::move(remedy)};
}

}  // namespace tilesweep
