#include "sweep/search/search.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>
#include <tuple>

namespace tilesweep {
namespace {

// The expected gain, as a share of the best time, that pays for a measurement.
constexpr double kGainToMeasure = 1e-4;

// With no cost model, every config promises a little.
constexpr double kGainToMeasureBlind = 4e-4;
// A compile then also teaches every similar problem, so this share of the usual gain pays for it.
constexpr double kCompileGainBlind = 0.4;
constexpr int kMaxTrials = 160;
// A search that takes this many times Limits::seconds gets fewer than its usual trials.
constexpr double kLongSearch = 8;
constexpr int kFewestTrials = 4;
// With no cost model, a space this small is measured whole.
constexpr std::size_t kSmallSpace = 48;
constexpr std::size_t kCoveringSample = 1024;
// A kernel that fails on this many of its model's favourites, and is right on none, is broken.
constexpr int kMostFailures = 32;
constexpr int kMostFailuresBlind = 512;

// The mean of max(0, x) for a normal x.
double expected_gain(double mean, double deviation) {
  const double z = mean / deviation;
  if (z < -5) return 0;
  const double density = std::exp(-z * z / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
  return mean * std::erfc(-z / std::numbers::sqrt2) / 2 + deviation * density;
}

}  // namespace

Search::Search(std::vector<Candidate> candidates, const Limits& limits)
    : candidates_(std::move(candidates)),
      modelled_(has_cost_model(candidates_)),
      limits_(modelled_ ? limits : limits.without_model()),
      states_(candidates_.size()) {
  if (limits.exhaustive || (!modelled_ && candidates_.size() <= kSmallSpace)) {
    std::ranges::fill(states_, State::required);
  } else if (!modelled_) {
    require_every_value();
  }
}

void Search::require_every_value() {
  std::set<std::tuple<int, std::size_t, int>> covered;
  const auto new_values = [&](const Candidate& candidate) {
    int count = 0;
    for (std::size_t p = 0; p < candidate.levels.size(); ++p) {
      count += covered.contains({candidate.kernel, p, candidate.levels[p]}) ? 0 : 1;
    }
    return count;
  };
  // The candidates are in a random order, so the first few hold all but the rarest values.
  const auto sample = std::span(candidates_).first(std::min(candidates_.size(), kCoveringSample));
  while (true) {
    const auto pick = std::ranges::max_element(sample, {}, new_values);
    if (new_values(*pick) == 0) return;
    states_[pick - sample.begin()] = State::required;
    for (std::size_t p = 0; p < pick->levels.size(); ++p) covered.emplace(pick->kernel, p, pick->levels[p]);
  }
}

void Search::require(std::size_t i) { states_[i] = std::max(states_[i], State::required); }
void Search::suggest(std::size_t i) { states_[i] = std::max(states_[i], State::suggested); }
bool Search::has_required_left() const { return std::ranges::count(states_, State::required) > 0; }

void Search::learn_from(std::vector<RelatedProblem> related) {
  if (modelled_ || limits_.exhaustive) return;
  related_ = std::move(related);
  surrogate_.reset();
}

void Search::pause() {
  if (!modelled_) surrogate_.reset();
}

const Surrogate& Search::surrogate() {
  return surrogate_ ? *surrogate_ : surrogate_.emplace(candidates_, observed_, related_);
}

void Search::observe(std::size_t i, std::optional<double> us, double seconds) {
  states_[i] = State::tried;
  ++trials_;
  if (us) {
    best_ = std::min(best_, std::log(*us));
    seconds_ += seconds;
  }
  if (limits_.exhaustive || trials_ > kMaxTrials) return;
  observed_.push_back({i, us});
  if (surrogate_) surrogate_->observe(observed_.back());
}

double Search::spent() const {
  if (!found()) return 1.0 * trials_ / (modelled_ ? kMostFailures : kMostFailuresBlind);
  const double time = seconds_ / limits_.seconds;
  const double usual = std::min(time, 1.0 * trials_ / limits_.usual_trials);
  const double longest = std::min(time / kLongSearch, 1.0 * trials_ / kFewestTrials);
  return std::max({usual, longest, 1.0 * trials_ / kMaxTrials});
}

double Search::progress() const {
  if (limits_.exhaustive) return static_cast<double>(trials_) / static_cast<double>(states_.size());
  return found() ? std::min(spent(), rounds_ / (limits_.compile_rounds + 1.0)) : 0;
}

std::optional<std::size_t> Search::most_promising(const Surrogate& surrogate, double best, double least_gain,
                                                  const Ready& allowed) const {
  std::optional<std::size_t> pick;
  for (std::size_t i = 0; i < candidates_.size(); ++i) {
    if (states_[i] == State::tried) continue;
    // With nothing to beat yet, the model's favourite comes first.
    const double gain = std::isinf(best) ? std::exp(-surrogate.mean(i))
                                         : expected_gain(best - surrogate.mean(i), surrogate.deviation(i));
    if ((pick ? gain > least_gain : gain >= least_gain) && allowed(candidates_[i].program)) {
      pick = i;
      least_gain = gain;
    }
  }
  return pick;
}

std::optional<std::size_t> Search::next(const Ready& ready) {
  const auto first_ready = [&](State state) -> std::optional<std::size_t> {
    for (std::size_t i = 0; i < states_.size(); ++i) {
      if (states_[i] == state && ready(candidates_[i].program)) return i;
    }
    return std::nullopt;
  };
  if (const auto required = first_ready(State::required)) return required;
  // Each round of compiles leaves part of the time to those after it.
  const double share =
      found() && rounds_ < limits_.compile_rounds ? (rounds_ + 1.0) / (limits_.compile_rounds + 1) : 1;
  if (spent() >= share) return std::nullopt;
  if (const auto suggested = first_ready(State::suggested)) return suggested;
  const double least_gain = modelled_ ? kGainToMeasure : kGainToMeasureBlind;
  return most_promising(surrogate(), best_, found() ? least_gain : 0, ready);
}

std::vector<std::size_t> Search::programs_to_compile(std::size_t count, double least_gain, const Ready& ready,
                                                     const Ready& requested) {
  std::vector<std::size_t> picks;
  std::set<int> chosen;
  const Ready missing = [&](int program) { return !chosen.contains(program) && !ready(program); };
  const auto choose = [&](std::size_t i) {
    picks.push_back(i);
    chosen.insert(candidates_[i].program);
  };
  // What must be measured anyway comes in larger rounds, once there is a first result.
  const std::size_t most_required = found() ? 8 * count : count;
  for (std::size_t i = 0; i < states_.size() && picks.size() < most_required; ++i) {
    if (states_[i] == State::required && missing(candidates_[i].program)) choose(i);
  }
  if (picks.size() >= count || spent() >= 1 || (found() && rounds_ >= limits_.compile_rounds)) return picks;

  // Each pick is taken as measured, which steers the next one elsewhere. Before the first result, a pick that
  // is compiled already counts towards the round too.
  ++rounds_;
  Surrogate planned = surrogate();
  double best = best_;
  const Ready unchosen = [&](int program) { return !chosen.contains(program); };
  // With no model, similar problems would all ask for the same few programs. Each asks for others instead,
  // and they share what arrives.
  const Ready wanted = [&](int program) { return missing(program) && (modelled_ || !requested(program)); };
  const double gain = !found() ? 0 : modelled_ ? least_gain : kCompileGainBlind * least_gain;
  for (std::size_t step = picks.size(); step < count; ++step) {
    const auto pick = most_promising(planned, best, gain, found() ? wanted : unchosen);
    if (!pick) break;
    best = std::min(best, planned.mean(*pick));
    planned.assume(*pick);
    choose(*pick);
  }
  std::erase_if(picks, [&](std::size_t i) { return ready(candidates_[i].program); });
  // No round follows, so the rest of the time is free.
  if (picks.empty() && found()) rounds_ = limits_.compile_rounds;
  return picks;
}

}  // namespace tilesweep
