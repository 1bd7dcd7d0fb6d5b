#include "harness/routing.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "support/arithmetic.h"

namespace tilesweep {
namespace {

// Exponentially distributed, with a mean of 1.
double popularity(std::int64_t group) {
  // Multiples of the golden ratio spread evenly over (0, 1) in no visible order.
  return -std::log(std::fmod(static_cast<double>(group + 1) * std::numbers::phi, 1.0));
}

std::vector<std::int32_t> sizes_in_use(std::span<const std::int32_t> ends) {
  std::vector<std::int32_t> sizes(ends.size());
  std::adjacent_difference(ends.begin(), ends.end(), sizes.begin());
  std::erase_if(sizes, [](std::int32_t size) { return size <= 0; });
  return sizes;
}

}  // namespace

std::vector<std::int32_t> uneven_routing(std::int64_t rows, std::int64_t groups) {
  std::vector<double> shares(groups);
  for (std::int64_t group = 0; group < groups; ++group)
    shares[group] = group % 16 == 2 ? 0 : 0.25 + popularity(group);
  std::partial_sum(shares.begin(), shares.end(), shares.begin());
  std::vector<std::int32_t> ends;
  ends.reserve(shares.size());
  for (const double share : shares) {
    ends.push_back(
        static_cast<std::int32_t>(std::llround(share / shares.back() * static_cast<double>(rows))));
  }
  return ends;
}

std::vector<std::int32_t> top_k_routing(std::int64_t rows, std::int64_t groups, int top_k) {
  std::vector<double> shares(groups);
  for (std::int64_t group = 0; group < groups; ++group) shares[group] = 1 + popularity(group);
  std::partial_sum(shares.begin(), shares.end(), shares.begin());

  std::mt19937 random(groups);
  std::vector<std::int32_t> ends(groups);
  std::vector<std::int64_t> last_token(groups, -1);
  const std::int64_t per_token = std::min<std::int64_t>(top_k, groups);
  for (std::int64_t row = 0; row < rows;) {
    const double draw = 0x1p-32 * static_cast<double>(random()) * shares.back();
    const auto group = std::ranges::lower_bound(shares, draw) - shares.begin();
    if (last_token[group] == row / per_token) continue;
    last_token[group] = row++ / per_token;
    ++ends[group];
  }
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  return ends;
}

std::vector<std::int32_t> routing_for(const Call& call) {
  return call.top_k > 0 ? top_k_routing(call.m, call.groups, call.top_k)
                        : uneven_routing(call.m, call.groups);
}

std::vector<std::int32_t> gathered_rows(const Call& call, std::span<const std::int32_t> ends) {
  if (!call.gathered()) return {};
  const std::int64_t tokens = ceil_div(call.m, call.top_k);
  std::mt19937 random(call.groups);
  std::vector<std::int32_t> rows;
  rows.reserve(call.m);
  for (const std::int32_t end : ends) {
    // Each row has its own stretch of the batch, and lies anywhere in that.
    const std::int64_t size = end - std::ssize(rows);
    for (std::int64_t i = 0; i < size; ++i) {
      const auto within = static_cast<std::int64_t>(random()) % tokens;
      rows.push_back(static_cast<std::int32_t>((i * tokens + within) / size));
    }
  }
  rows.resize(call.m);
  return rows;
}

std::vector<std::int32_t> disjoint_routings(std::span<const std::int32_t> ends) {
  const std::vector<std::int32_t> sizes = sizes_in_use(ends);
  const std::size_t count = sizes.empty() ? 1 : ends.size() / sizes.size();
  if (count == 1) return {ends.begin(), ends.end()};
  std::vector<std::int32_t> all(count * ends.size());
  for (std::size_t routing = 0; routing < count; ++routing) {
    const std::span own = std::span(all).subspan(routing * ends.size(), ends.size());
    for (std::size_t i = 0; i < sizes.size(); ++i) own[i * count + routing] = sizes[i];
    std::partial_sum(own.begin(), own.end(), own.begin());
  }
  return all;
}

std::size_t groups_in_use(std::span<const std::int32_t> ends) { return sizes_in_use(ends).size(); }

}  // namespace tilesweep
