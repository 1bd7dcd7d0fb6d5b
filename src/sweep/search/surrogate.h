#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tilesweep {

// One config, as the search sees it.
struct Candidate {
  int kernel = 0;  // Values compare only within one kernel.
  // For each parameter, the position of its value among the allowed ones.
  std::vector<int> levels;
  double estimate_us = 0;  // 0 if there is no cost model.
  int program = 0;         // Candidates with the same number are compiled together.
};

// Predicts the logarithm of every candidate's time. It is a Gaussian process over the cost model's error,
// under which configs that are alike err alike.
class Surrogate {
 public:
  explicit Surrogate(const std::vector<Candidate>& candidates);

  bool has_cost_model() const { return modelled_; }
  double mean(std::size_t i) const { return mean_[i]; }
  double deviation(std::size_t i) const;

  // Each takes time in proportion to candidates times observations.
  void observe(std::size_t i, double log_us);
  // Takes the prediction for a measurement, so that candidates like this one seem less worth trying.
  void assume(std::size_t i) { condition(i, 0); }

 private:
  std::vector<float> covariances(std::size_t i) const;
  // Returns the error in prior standard deviations.
  double condition(std::size_t i, double error);

  bool modelled_ = true;
  std::vector<int> kernels_;
  std::vector<std::vector<float>> axes_;  // For each parameter that varies, each candidate's place in [0, 1].
  std::vector<float> lag_;                // The logarithm of the estimate over the best estimate.
  std::vector<float> mean_;
  std::vector<float> variance_;              // In units of the typical error.
  std::vector<std::vector<float>> factors_;  // Columns of the covariance's Cholesky factor.
  double squared_errors_ = 0;
  int observations_ = 0;
};

}  // namespace tilesweep
