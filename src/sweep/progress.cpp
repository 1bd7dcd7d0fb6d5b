#include "sweep/progress.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace tilesweep {
namespace {

// About what comparing a bucket costs, in searches.
constexpr double kBucketCost = 0.5;

std::string duration_text(double seconds) {
  if (seconds < 100) return fmt::format("{:.0f} s", std::max(1.0, seconds));
  return seconds < 6000 ? fmt::format("{:.0f} min", seconds / 60) : fmt::format("{:.1f} h", seconds / 3600);
}

std::string count_text(const Progress::Count& count, const char* noun) {
  return fmt::format("{} of {} {}", count.done.load(), count.total.load(), noun);
}

// The time for `left` more, at the rate of the `done` that took `seconds`.
double at_same_rate(double seconds, double done, double left) { return done > 0 ? seconds / done * left : 0; }

}  // namespace

ProgressText::Phase ProgressText::phase() const {
  if (progress_.comparing) return kComparing;
  return progress_.measuring == 0 && progress_.compiles.left() > 0 ? kCompiling : kSearching;
}

double ProgressText::searches_measured() const {
  return static_cast<double>(progress_.searches.done - progress_.reused) + progress_.partial;
}

double ProgressText::seconds_left() const {
  const Progress::Count& buckets = progress_.buckets;
  // The largest buckets come first, so the first few say little about the rest.
  if (progress_.comparing && 4 * buckets.done >= buckets.total)
    return at_same_rate(spent_[kComparing], static_cast<double>(buckets.done), buckets.left());
  // Searches share most of their kernels, so the waits for the first ones do not recur.
  const double searches_left = progress_.searches.left() - progress_.partial + kBucketCost * buckets.left();
  return at_same_rate(spent_[kSearching], searches_measured(), searches_left) +
         at_same_rate(spent_[kCompiling], static_cast<double>(progress_.compiles.done),
                      progress_.compiles.left());
}

std::string ProgressText::at(double seconds, double budget_left) {
  const Phase now = phase();
  spent_.at(now) += seconds - std::exchange(seen_at_, seconds);
  const std::string searches = count_text(progress_.searches, "problems");
  const std::array headings{
      fmt::format("compiling: {}, {}", count_text(progress_.compiles, "kernels"), searches),
      "searching: " + searches, "comparing buckets: " + count_text(progress_.buckets, "buckets")};
  const double estimate = seconds_left();
  const bool has_rate = progress_.comparing || searches_measured() > 0;
  std::string left = "time left not known yet";
  if (std::isfinite(budget_left) && (!has_rate || estimate == 0 || estimate > budget_left)) {
    left = fmt::format("at most {} left", duration_text(budget_left));
  } else if (estimate > 0 || progress_.comparing) {
    left = fmt::format("{} {} left", has_rate ? "about" : "at least", duration_text(estimate));
  }
  return fmt::format("{}; {} so far, {}", headings.at(now), duration_text(seconds), left);
}

}  // namespace tilesweep
