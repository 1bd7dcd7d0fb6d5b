#pragma once

#include <optional>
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

// Times plans as they run in a model: in a graph, on random data, with cold weights, and with a small
// ordinary kernel between launches. That kernel reads the device's clock, and its own time is subtracted.
class Stopwatch {
 public:
  // `outputs` has the addresses of everything but the inputs.
  Stopwatch(Harness& harness, const OperandLayout& layout, const Operands& outputs);

  // A few launches of one plan, each a sample.
  Timing screen(const Plan& plan, int launches);
  // Runs the plans one after another, round after round, for about `seconds` in all but at least 5 rounds.
  // A sample is the mean of a plan's launches in one round.
  std::vector<Timing> time_in_turn(const std::vector<const Plan*>& plans, double seconds);

 private:
  // Launches between stamps. The time of the first `warm_up` does not count.
  struct Series {
    std::unique_ptr<Graph> graph;
    u64* stamps = nullptr;
    int warm_up = 0;
    int launches = 0;

    // The microseconds from stamp to stamp, in a copy of the stamps.
    std::vector<double> periods(const u64* copied) const;
  };

  Operands next_operands();
  // With no plan it records the stamps alone.
  Series record(const Plan* plan, u64* stamps, int warm_up, int launches);
  std::vector<u64> read_stamps(const u64* stamps, std::size_t count) const;
  std::vector<double> run_once(const Plan* plan, int warm_up, int launches);

  Harness& harness_;
  Operands operands_;
  bool rotates_a_;
  std::size_t weight_room_;
  std::size_t scale_room_;
  std::size_t copies_;
  std::size_t cursor_ = 0;
  std::vector<Buffer> pools_;
  Buffer stamps_;
  std::optional<double> stamp_us_;
};

}  // namespace tilesweep
