#pragma once

#include <cstddef>

namespace tilesweep {

// How freely a run compiles, given what one compile costs. The figures were chosen on an H100's host, where
// our kernels take kUsualSeconds. The host compiler takes about 0.3 s, and Triton 2 to 10 s.
class CompileBudget {
 public:
  static constexpr double kUsualSeconds = 0.8;

  explicit CompileBudget(double seconds_each = kUsualSeconds);

  // The expected gain, as a share of the best time, that pays for a compile.
  double least_gain() const;
  // How many programs a search asks for at once. `open` searches are left, of `total` so far.
  std::size_t programs_per_round(std::size_t cores, std::size_t open, std::size_t total) const;
  // A search's next round queues behind the first rounds of this many later searches. It gains from their
  // programs, and its final timing still overlaps the compiles of the rest.
  double round_lag() const;

 private:
  double cost_;  // Relative to the usual one.
};

}  // namespace tilesweep
