#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>

namespace tilesweep {

// How far a run has come. Its threads count, and any other may read.
struct Progress {
  struct Count {
    std::atomic<std::int64_t> done = 0;
    std::atomic<std::int64_t> total = 0;  // As far as it is known.

    double left() const { return static_cast<double>(total - done); }
  };

  Count compiles;
  Count searches;
  Count buckets;
  std::atomic<std::int64_t> reused = 0;  // The searches that were done at once.
  std::atomic<double> partial = 0;       // The sum of the shares that are done of the open searches.
  std::atomic<int> measuring = 0;        // The devices that are at work on a search.
  std::atomic<bool> comparing = false;   // The searches are over.
};

// Puts a run's progress into words, as in "searching: 3 of 40 problems; 6 s so far, about 70 s left".
class ProgressText {
 public:
  explicit ProgressText(const Progress& progress) : progress_(progress) {}

  // `seconds` is the time since the run began, and `budget_left` may be infinite. The time since the last
  // call counts towards the present phase, so call it often.
  std::string at(double seconds, double budget_left);

 private:
  enum Phase : std::uint8_t { kCompiling, kSearching, kComparing };

  Phase phase() const;
  double searches_measured() const;
  // 0 if there is nothing to go by yet.
  double seconds_left() const;

  const Progress& progress_;
  double seen_at_ = 0;
  std::array<double, 3> spent_{};  // By phase.
};

}  // namespace tilesweep
