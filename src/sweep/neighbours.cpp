#include "sweep/neighbours.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "problem/columns.h"

namespace tilesweep {
namespace {

constexpr std::size_t kNeighbours = 5;
constexpr std::size_t kSampleSize = 48;
constexpr int kReach = 200;  // How many entries are looked at on each side of a problem.

std::vector<double> offset_between(const Problem& from, const Problem& to) {
  const auto gap = [](std::int64_t x, std::int64_t y) {
    return std::log(static_cast<double>(y) / static_cast<double>(x));
  };
  const TableShape one = table_shape(from.key);
  const TableShape other = table_shape(to.key);
  // Any other field, such as the kind of quantisation, may change the kernel altogether.
  constexpr double kOtherFields = 8;
  return {2 * gap(from.m, to.m), gap(one.n, other.n), 0.5 * gap(one.k, other.k),
          gap(from.groups(), to.groups()), one.other_fields == other.other_fields ? 0 : kOtherFields};
}

double distance_of(const Neighbour& neighbour) {
  double sum = 0;
  for (const double part : neighbour.offset) sum += std::abs(part);
  return sum;
}

}  // namespace

std::vector<Findings::Entry> sample_of(std::span<const Measurement> measurements) {
  std::vector<Findings::Entry> all;
  for (const Measurement& one : measurements) {
    if (!is_transient(one))
      all.push_back({one.config, one.status == Status::ok ? std::optional(one.time_us) : std::nullopt});
  }
  std::ranges::stable_sort(all, {}, [](const Findings::Entry& entry) {
    return entry.us.value_or(std::numeric_limits<double>::infinity());
  });
  if (all.size() <= kSampleSize) return all;
  constexpr std::size_t kHalf = kSampleSize / 2;
  std::vector<Findings::Entry> sample(all.begin(), all.begin() + kHalf);
  for (std::size_t i = 0; i < kHalf; ++i)
    sample.push_back(all[kHalf + i * (all.size() - 1 - kHalf) / (kHalf - 1)]);
  return sample;
}

void Neighbours::set(const Problem& problem, Findings findings) {
  findings_[problem] = std::make_shared<const Findings>(std::move(findings));
}

std::vector<Neighbour> Neighbours::of(const Problem& problem) const {
  std::vector<Neighbour> nearby;
  auto other = findings_.lower_bound(problem);
  for (int step = 0; step < kReach && other != findings_.begin(); ++step) --other;
  for (int step = 0; step < 2 * kReach && other != findings_.end(); ++step, ++other) {
    if (other->first.family == problem.family && other->first != problem)
      nearby.push_back({offset_between(problem, other->first), other->second});
  }
  std::ranges::stable_sort(nearby, {}, distance_of);
  nearby.resize(std::min(nearby.size(), kNeighbours));
  return nearby;
}

}  // namespace tilesweep
