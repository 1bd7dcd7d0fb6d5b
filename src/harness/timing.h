// How often plans are launched and in what order, and how their times are estimated. It knows no device.
#pragma once

#include <functional>
#include <optional>
#include <vector>

namespace tilesweep {

// The most timed launches in one LaunchTimer::run.
inline constexpr int kMaxLaunches = 12;

struct Timing {
  double us = 0;      // The samples' median.
  double spread = 0;  // Their interquartile range over their median.
  int samples = 0;
};

// There must be at least one sample.
Timing summarize_samples(std::vector<double> samples);

// `samples` has each plan's time in each round. Clocks step up and down under load, and slow a whole round
// alike. This divides that out, so that no plan's median falls on the other side of a step from the rest.
void cancel_round_effects(std::vector<std::vector<double>>& samples);

// Launches numbered plans between stamps of the device's clock.
struct LaunchTimer {
  // The microseconds from stamp to stamp around each launch but the first `warm_up`. With no plan, the stamps
  // run alone.
  std::function<std::vector<double>(std::optional<std::size_t> plan, int warm_up, int launches)> run;
  // Launches one plan for about `seconds`. Gives the mean of those times in each quarter of the second half.
  std::function<std::vector<double>(std::size_t plan, double seconds)> sustain;
  double stamp_us = 0;  // What the stamps take alone.
  bool on_gpu = true;
};

// How often to launch a candidate that took `checked_us` while it was verified, or 0 if that shows it to be
// clearly slower than the best. `best_us` is 0 if there is none. `warm` says that it had run before.
int screening_launches(double checked_us, double best_us, bool on_gpu, bool warm);

// A few launches of one plan, each a sample.
Timing time_briefly(const LaunchTimer& timer, std::size_t plan, int launches);
// Runs the plans one after another, round after round, for about `seconds` in all but at least 3 to 5
// rounds. A sample is the mean of a plan's launches in one round.
std::vector<Timing> time_in_turn(const LaunchTimer& timer, std::size_t plans, double seconds);
// Runs each plan on its own for `seconds_each`, so that the power it draws sets the clock, as in a long
// prefill, and then each again in the opposite order. The first half of a run is not timed. A sample is the
// mean of a quarter of the rest, and the time is their mean, since the clock's dips count.
std::vector<Timing> time_sustained(const LaunchTimer& timer, std::size_t plans, double seconds_each);

}  // namespace tilesweep
