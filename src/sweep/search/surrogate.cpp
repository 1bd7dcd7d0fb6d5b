#include "sweep/search/surrogate.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tilesweep {

// The process is a sum of independent parts. These are their variances, and what shapes them.
struct Surrogate::Prior {
  float kernel;       // All configs of a kernel share it.
  float single;       // Each parameter adds its own.
  float joint;        // It depends on all parameters together.
  float own;          // Noise, and what no neighbour shares.
  float joint_decay;  // How much of the joint part two configs share if they differ wholly in one parameter.
  float (*likeness)(float gap);  // Of two values that lie this share of their parameter's range apart.
  double error;                  // The typical error at first.
  double weight;                 // How many observations that belief is worth.
};

namespace {

constexpr float kCommonPart = 25;  // All configs of a problem share it.
constexpr float kSlopePart = 15;   // The model overstates or understates the differences that it predicts.

// A model's errors are rough, since it has taken out the trends. Times themselves are smooth.
constexpr Surrogate::Prior kModelErrors{
    2, 0.1F, 0.7F, 0.15F, 0.35F, [](float gap) { return 0.6F * (1 - gap); }, 0.1, 6};
constexpr Surrogate::Prior kTimes{
    0, 0.3F, 1, 0.02F, 0.15F, [](float gap) { return 0.9F * std::exp(-gap * gap); }, 0.4, 40};

// A config that is far slower than a model predicts has met a cliff, which says little about its neighbours.
constexpr double kLargestSurprise = 2.5;
// Problems this far apart, summed over their dimensions, share 1/e of how they rank configs.
constexpr double kProblemReach = 32;

// The logarithm of a time over a good one, flattened so that very slow configs do not drown the differences
// among quick ones. A failure counts as slow.
double slowness(const std::optional<double>& us, double reference) {
  constexpr double kKnee = 0.15;
  constexpr double kFailure = 0.2;
  if (!us) return kFailure;
  const double excess = std::log(*us) - reference;
  return excess < 0 ? excess : kKnee * std::log1p(excess / kKnee);
}

std::optional<double> least_log_us(std::span<const Trial> trials) {
  double least = std::numeric_limits<double>::infinity();
  for (const Trial& trial : trials) least = std::min(least, trial.us.value_or(least));
  return std::isinf(least) ? std::nullopt : std::optional(std::log(least));
}

std::vector<std::vector<float>> problem_likeness(std::span<const RelatedProblem> related) {
  std::vector<std::vector<double>> places{
      std::vector<double>(related.empty() ? 0 : related[0].offset.size())};
  for (const RelatedProblem& problem : related) places.push_back(problem.offset);
  std::vector<std::vector<float>> likeness(places.size());
  for (std::size_t a = 0; a < places.size(); ++a) {
    for (const std::vector<double>& other : places) {
      double distance = 0;
      for (std::size_t d = 0; d < other.size(); ++d) distance += std::abs(other[d] - places[a][d]);
      likeness[a].push_back(static_cast<float>(std::exp(-distance / kProblemReach)));
    }
  }
  return likeness;
}

}  // namespace

bool has_cost_model(std::span<const Candidate> candidates) {
  return std::ranges::all_of(candidates,
                             [](const Candidate& candidate) { return candidate.estimate_us > 0; });
}

Surrogate::Surrogate(std::span<const Candidate> candidates, std::span<const Trial> trials,
                     std::span<const RelatedProblem> related)
    : modelled_(has_cost_model(candidates)),
      prior_(modelled_ ? &kModelErrors : &kTimes),
      problems_(candidates.size()),
      problem_likeness_(problem_likeness(related)) {
  std::vector<const Candidate*> points;
  for (const Candidate& candidate : candidates) points.push_back(&candidate);
  for (int number = 1; const RelatedProblem& problem : related) {
    for (const Trial& trial : problem.trials) points.push_back(&candidates[trial.candidate]);
    problems_.resize(points.size(), number++);
  }
  std::size_t parameters = 0;
  const double least_us = std::ranges::min_element(candidates, {}, &Candidate::estimate_us)->estimate_us;
  for (const Candidate* point : points) {
    parameters = std::max(parameters, point->levels.size());
    kernels_.push_back(point->kernel);
    mean_.push_back(modelled_ ? static_cast<float>(std::log(point->estimate_us)) : 0);
    lag_.push_back(modelled_ ? static_cast<float>(std::log(point->estimate_us / least_us)) : 0);
  }
  for (std::size_t parameter = 0; parameter < parameters; ++parameter) {
    std::vector<int> levels;
    levels.reserve(points.size());
    for (const Candidate* point : points)
      levels.push_back(parameter < point->levels.size() ? point->levels[parameter] : 0);
    add_axis(std::move(levels));
  }
  const float shared =
      kCommonPart + prior_->kernel + prior_->single * static_cast<float>(axes_.size()) + prior_->joint;
  for (const float lag : lag_) variance_.push_back(shared + kSlopePart * lag * lag + prior_->own);

  learn_from(related, candidates.size());
  reference_ = least_log_us(trials);
  for (const Trial& trial : trials) observe(trial);
}

void Surrogate::add_axis(std::vector<int> levels) {
  const auto [low, high] = std::ranges::minmax(levels);
  if (low == high) return;
  Axis& axis = axes_.emplace_back(Axis{std::move(levels), {1}});
  for (int gap = 1; gap <= high - low; ++gap)
    axis.likeness.push_back(prior_->likeness(static_cast<float>(gap) / static_cast<float>(high - low)));
}

void Surrogate::learn_from(std::span<const RelatedProblem> related, std::size_t first_point) {
  for (std::size_t point = first_point; const RelatedProblem& problem : related) {
    const double reference = least_log_us(problem.trials).value_or(0);
    for (const Trial& trial : problem.trials) {
      condition(point, slowness(trial.us, reference) - mean_[point]);
      ++point;
    }
  }
}

double Surrogate::deviation(std::size_t i) const {
  const double scale =
      (prior_->weight * prior_->error * prior_->error + squared_errors_) / (prior_->weight + observations_);
  return std::sqrt(scale * std::max(variance_[i], prior_->own));
}

std::vector<float> Surrogate::covariances(std::size_t i) const {
  const Prior prior = *prior_;
  const std::size_t count = mean_.size();
  std::vector<float> single(count, prior.kernel);
  std::vector<float> joint(count, prior.joint);
  for (const Axis& axis : axes_) {
    for (std::size_t j = 0; j < count; ++j) {
      const float likeness = axis.likeness[std::abs(axis.levels[j] - axis.levels[i])];
      single[j] += prior.single * likeness;
      joint[j] *= prior.joint_decay + (1 - prior.joint_decay) * likeness;
    }
  }
  const std::vector<float>& of_problem = problem_likeness_[problems_[i]];
  for (std::size_t j = 0; j < count; ++j) {
    const float alike = kernels_[j] == kernels_[i] ? single[j] + joint[j] : 0;
    const float common = problems_[j] == problems_[i] ? kCommonPart : 0;
    single[j] = common + alike * of_problem[problems_[j]] + kSlopePart * lag_[i] * lag_[j];
  }
  single[i] += prior.own;
  return single;
}

double Surrogate::condition(std::size_t i, double error) {
  std::vector<float> column = covariances(i);
  for (const std::vector<float>& factor : factors_) {
    const float weight = factor[i];
    for (std::size_t j = 0; j < column.size(); ++j) column[j] -= weight * factor[j];
  }
  const float root = std::sqrt(std::max(column[i], prior_->own));
  const float standard = static_cast<float>(error) / root;
  for (std::size_t j = 0; j < column.size(); ++j) {
    column[j] /= root;
    mean_[j] += standard * column[j];
    variance_[j] -= column[j] * column[j];
  }
  factors_.push_back(std::move(column));
  return standard;
}

void Surrogate::observe(const Trial& trial) {
  const std::size_t i = trial.candidate;
  if (!trial.us && (modelled_ || observations_ == 0)) return assume(i);
  if (!reference_) reference_ = std::log(*trial.us);
  const double value = modelled_ ? std::log(*trial.us) : *reference_ + slowness(trial.us, *reference_);
  if (observations_++ == 0) {
    // The model's scale may be anything, and a kernel with no model has none.
    const auto shift = static_cast<float>(value) - mean_[i];
    for (float& mean : mean_) mean += shift;
  }
  const double error = value - mean_[i];
  const double standard = condition(i, modelled_ ? std::min(error, kLargestSurprise * deviation(i)) : error);
  squared_errors_ += standard * standard;
}

}  // namespace tilesweep
