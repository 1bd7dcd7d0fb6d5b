#pragma once

#include <optional>
#include <span>
#include <vector>

#include "harness/harness.h"
#include "harness/layout.h"

namespace tilesweep {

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

// Times plans as they run in a model: in a graph, on random data, with cold weights, and with a small
// ordinary kernel between launches. That kernel reads the device's clock, and its own time is subtracted.
class Stopwatch {
 public:
  // `outputs` has the addresses of everything but the inputs.
  Stopwatch(Harness& harness, std::span<const Operand> operands, const Operands& outputs);

  // A few launches of one plan, each a sample.
  Timing screen(const Plan& plan, int launches);
  // Runs the plans one after another, round after round, for about `seconds` in all but at least 3 to 5
  // rounds. A sample is the mean of a plan's launches in one round.
  std::vector<Timing> time_in_turn(const std::vector<const Plan*>& plans, double seconds);
  // Runs each plan on its own for `seconds_each`, so that the power it draws sets the clock, as in a long
  // prefill, and then each again in the opposite order. The first half of a run is not timed. A sample is the
  // mean of a quarter of the rest, and the time is their mean, since the clock's dips count.
  std::vector<Timing> time_sustained(const std::vector<const Plan*>& plans, double seconds_each);

 private:
  // An input whose copies follow each other.
  struct Rotation {
    decltype(Operand::bind) bind;
    std::byte* first;
    std::size_t step;
  };

  Operands next_operands();
  double stamp_us();
  std::vector<double> sustain(const Plan& plan, double seconds);
  // The microseconds from stamp to stamp around each launch but the first `warm_up`. With no plan, the stamps
  // run alone.
  std::vector<double> run_once(const Plan* plan, int warm_up, int launches);

  Harness& harness_;
  Operands operands_;
  std::vector<Rotation> rotations_;
  std::size_t copies_;
  std::size_t cursor_ = 0;
  std::vector<Buffer> pools_;
  Buffer stamps_;
  std::optional<double> stamp_us_;
};

}  // namespace tilesweep
