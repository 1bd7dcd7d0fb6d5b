#include "sweep/search/surrogate.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace tilesweep {
namespace {

// The cost model's error as a sum of independent parts, and the variance of each.
constexpr float kCommonPart = 25;    // All configs of a problem share it.
constexpr float kKernelPart = 2;     // All configs of a kernel share it.
constexpr float kSinglePart = 0.1F;  // Each parameter adds its own.
constexpr float kJointPart = 0.7F;   // It depends on all parameters together.
constexpr float kSlopePart = 15;     // The model overstates or understates the differences that it predicts.
constexpr float kOwnPart = 0.15F;    // Noise, and what no neighbour shares.
// How much of the joint part two configs share if they differ wholly in one parameter.
constexpr float kJointDecay = 0.35F;
// Two values of a parameter are at least this unlike, however near.
constexpr float kLeastDistance = 0.4F;

// What the error is taken to be at first, and how many observations that belief is worth.
constexpr double kModelError = 0.1;
constexpr double kErrorWithoutModel = 0.3;
constexpr double kPriorWeight = 6;
// A config that is far slower than predicted has met a cliff, which says little about its neighbours.
constexpr double kLargestSurprise = 2.5;

}  // namespace

Surrogate::Surrogate(const std::vector<Candidate>& candidates) {
  std::size_t parameters = 0;
  double least_us = std::numeric_limits<double>::infinity();
  for (const Candidate& candidate : candidates) {
    parameters = std::max(parameters, candidate.levels.size());
    least_us = std::min(least_us, candidate.estimate_us);
    kernels_.push_back(candidate.kernel);
  }
  modelled_ = least_us > 0;
  for (const Candidate& candidate : candidates) {
    mean_.push_back(modelled_ ? static_cast<float>(std::log(candidate.estimate_us)) : 0);
    lag_.push_back(modelled_ ? static_cast<float>(std::log(candidate.estimate_us / least_us)) : 0);
  }
  for (std::size_t parameter = 0; parameter < parameters; ++parameter) {
    std::vector<float> axis;
    axis.reserve(candidates.size());
    for (const Candidate& candidate : candidates) {
      axis.push_back(parameter < candidate.levels.size() ? static_cast<float>(candidate.levels[parameter])
                                                         : 0);
    }
    const auto [low, high] = std::ranges::minmax(axis);
    if (low == high) continue;
    for (float& place : axis) place = (place - low) / (high - low);
    axes_.push_back(std::move(axis));
  }
  const float shared =
      kCommonPart + kKernelPart + kSinglePart * static_cast<float>(axes_.size()) + kJointPart;
  for (const float lag : lag_) variance_.push_back(shared + kSlopePart * lag * lag + kOwnPart);
}

double Surrogate::deviation(std::size_t i) const {
  const double prior = modelled_ ? kModelError : kErrorWithoutModel;
  const double scale = (kPriorWeight * prior * prior + squared_errors_) / (kPriorWeight + observations_);
  return std::sqrt(scale * std::max(variance_[i], kOwnPart));
}

std::vector<float> Surrogate::covariances(std::size_t i) const {
  const std::size_t count = mean_.size();
  std::vector<float> single(count, kKernelPart);
  std::vector<float> joint(count, kJointPart);
  for (const std::vector<float>& axis : axes_) {
    for (std::size_t j = 0; j < count; ++j) {
      const float gap = std::abs(axis[j] - axis[i]);
      const float distance = gap == 0 ? 0 : kLeastDistance + (1 - kLeastDistance) * gap;
      single[j] += kSinglePart * (1 - distance);
      joint[j] *= 1 - (1 - kJointDecay) * distance;
    }
  }
  for (std::size_t j = 0; j < count; ++j) {
    const float alike = kernels_[j] == kernels_[i] ? single[j] + joint[j] : 0;
    single[j] = kCommonPart + alike + kSlopePart * lag_[i] * lag_[j];
  }
  single[i] += kOwnPart;
  return single;
}

double Surrogate::condition(std::size_t i, double error) {
  std::vector<float> column = covariances(i);
  for (const std::vector<float>& factor : factors_) {
    const float weight = factor[i];
    for (std::size_t j = 0; j < column.size(); ++j) column[j] -= weight * factor[j];
  }
  const float root = std::sqrt(std::max(column[i], kOwnPart));
  const float standard = static_cast<float>(error) / root;
  for (std::size_t j = 0; j < column.size(); ++j) {
    column[j] /= root;
    mean_[j] += standard * column[j];
    variance_[j] -= column[j] * column[j];
  }
  factors_.push_back(std::move(column));
  return standard;
}

void Surrogate::observe(std::size_t i, double log_us) {
  if (observations_++ == 0) {
    // The model's scale may be anything, and a kernel with no model has none.
    const auto shift = static_cast<float>(log_us) - mean_[i];
    for (float& mean : mean_) mean += shift;
  }
  const double standard = condition(i, std::min(log_us - mean_[i], kLargestSurprise * deviation(i)));
  squared_errors_ += standard * standard;
}

}  // namespace tilesweep
