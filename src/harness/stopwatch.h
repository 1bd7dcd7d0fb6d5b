#pragma once

#include <optional>
#include <span>
#include <vector>

#include "harness/harness.h"
#include "harness/layout.h"
#include "harness/timing.h"

namespace tilesweep {

// Times plans as they run in a model: in a graph, on random data, with cold weights, and with a small
// ordinary kernel between launches. That kernel reads the device's clock, and its own time is subtracted.
class Stopwatch {
 public:
  // `outputs` has the addresses of everything but the inputs. Where `group_ends` leaves most groups without
  // rows, the launches use the groups in turn, so that their weights are cold too.
  Stopwatch(Harness& harness, std::span<const Operand> operands, const Operands& outputs,
            std::span<const std::int32_t> group_ends);

  // See timing.h.
  Timing screen(const Plan& plan, int launches);
  std::vector<Timing> time_in_turn(const std::vector<const Plan*>& plans, double seconds);
  std::vector<Timing> time_sustained(const std::vector<const Plan*>& plans, double seconds_each);

 private:
  // An input whose copies follow each other.
  struct Rotation {
    decltype(Operand::bind) bind;
    std::byte* first;
    std::size_t step;
  };

  LaunchTimer timer_for(const std::vector<const Plan*>& plans);
  Operands next_operands();
  double stamp_us();
  std::vector<double> sustain(const Plan& plan, double seconds);
  // The microseconds from stamp to stamp around each launch but the first `warm_up`. With no plan, the stamps
  // run alone.
  std::vector<double> run_once(const Plan* plan, int warm_up, int launches);

  Harness& harness_;
  Operands operands_;
  std::vector<Rotation> rotations_;
  std::size_t groups_;
  std::size_t routings_ = 1;
  Buffer routed_ends_;  // Those of each routing, if there are several.
  std::size_t copies_ = 1;
  std::size_t cursor_ = 0;
  std::vector<Buffer> pools_;
  Buffer stamps_;
  std::optional<double> stamp_us_;
};

}  // namespace tilesweep
