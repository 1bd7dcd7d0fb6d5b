#pragma once

#include <cmath>
#include <cstddef>
#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "sweep/search/surrogate.h"

namespace tilesweep {

// Decides which candidates of one problem to compile and measure. It knows no device and no clock.
//
// Its user alternates between compiling what `programs_to_compile` returns and measuring what `next` returns,
// until neither returns anything.
class Search {
 public:
  // Whether a program can be run without waiting for the compiler.
  using Ready = std::function<bool(int program)>;

  struct Limits {
    bool exhaustive = false;
    // Measuring stops after this long, though never before a few candidates have been tried.
    double seconds = 0.1;
    // This many are tried whatever `seconds` says, unless they take many times as long.
    int usual_trials = 24;
    int compile_rounds = 3;

    // With no cost model, a search has far more to find out.
    Limits without_model() const { return {exhaustive, 4 * seconds, 4 * usual_trials, 7}; }
  };

  // There must be at least one candidate.
  Search(std::vector<Candidate> candidates, const Limits& limits);

  // It must be measured, as the incumbent must.
  void require(std::size_t i);
  // It is measured early if its program is ready, as a neighbouring shape's winner is.
  void suggest(std::size_t i);
  // With no cost model, it ranks candidates by what similar problems have measured. Replaces the last call's.
  void learn_from(std::vector<RelatedProblem> related);
  // With no cost model, frees the memory that grows with the trials, until it is next needed.
  void pause();
  // `us` is absent if the candidate failed. `seconds` is what trying it cost.
  void observe(std::size_t i, std::optional<double> us, double seconds);

  std::optional<std::size_t> next(const Ready& ready);
  // One candidate for each of about `count` programs that are expected to gain `least_gain`, as a share of
  // the best time. `requested` says which programs are ready or on their way.
  std::vector<std::size_t> programs_to_compile(std::size_t count, double least_gain, const Ready& ready,
                                               const Ready& requested);
  // Whether any candidate that must be measured has not been.
  bool has_required_left() const;
  // About what share of the search is done.
  double progress() const;
  // Whether any candidate has been right.
  bool found() const { return best_ < std::numeric_limits<double>::infinity(); }
  // 0 until then.
  double best_us() const { return found() ? std::exp(best_) : 0; }

 private:
  enum class State : std::uint8_t { open, suggested, required, tried };

  void require_every_value();
  const Surrogate& surrogate();
  // The share of the time that may be spent before the search ends, however promising it still looks.
  double spent() const;
  // The allowed, untried candidate that is expected to gain most over `best`, if that is at least
  // `least_gain`.
  std::optional<std::size_t> most_promising(const Surrogate& surrogate, double best, double least_gain,
                                            const Ready& allowed) const;

  std::vector<Candidate> candidates_;
  bool modelled_;
  Limits limits_;
  std::vector<Trial> observed_;
  std::vector<RelatedProblem> related_;
  std::optional<Surrogate> surrogate_;  // Follows from those two.
  std::vector<State> states_;
  double best_ = std::numeric_limits<double>::infinity();  // The logarithm of the least time.
  int trials_ = 0;
  int rounds_ = 0;
  double seconds_ = 0;
};

}  // namespace tilesweep
