#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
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

bool has_cost_model(std::span<const Candidate> candidates);

struct Trial {
  std::size_t candidate = 0;
  std::optional<double> us;  // Absent if it failed.
};

// What the search of a similar problem has measured of this problem's candidates.
struct RelatedProblem {
  std::vector<double> offset;  // From this problem, along each of its dimensions, in logarithms.
  std::vector<Trial> trials;
};

// Predicts the logarithm of every candidate's time, with a Gaussian process. Given a cost model, the process
// is the model's error, under which configs that are alike err alike. Without one it is the time itself,
// under which similar problems rank configs alike too.
class Surrogate {
 public:
  // `trials` are this problem's so far. `related` is for candidates with no cost model.
  explicit Surrogate(std::span<const Candidate> candidates, std::span<const Trial> trials = {},
                     std::span<const RelatedProblem> related = {});

  double mean(std::size_t i) const { return mean_[i]; }
  double deviation(std::size_t i) const;

  // Each takes time in proportion to candidates times observations.
  void observe(const Trial& trial);
  // Takes the prediction for a measurement, so that candidates like this one seem less worth trying.
  void assume(std::size_t i) { condition(i, 0); }

  struct Prior;

 private:
  // A parameter that varies.
  struct Axis {
    std::vector<int> levels;      // Of each point.
    std::vector<float> likeness;  // Of two values, by the difference of their levels.
  };

  void add_axis(std::vector<int> levels);
  void learn_from(std::span<const RelatedProblem> related, std::size_t first_point);
  std::vector<float> covariances(std::size_t i) const;
  // Returns the error in prior standard deviations.
  double condition(std::size_t i, double error);

  bool modelled_;
  const Prior* prior_;
  // The points are the candidates, and then the related problems' trials.
  std::vector<int> kernels_;
  std::vector<int> problems_;                         // 0 is this one.
  std::vector<std::vector<float>> problem_likeness_;  // Of each pair.
  std::vector<Axis> axes_;
  std::vector<float> lag_;  // The logarithm of the estimate over the best estimate.
  std::vector<float> mean_;
  std::vector<float> variance_;              // In units of the typical error.
  std::vector<std::vector<float>> factors_;  // Columns of the covariance's Cholesky factor.
  std::optional<double> reference_;          // The logarithm of a good time.
  double squared_errors_ = 0;
  int observations_ = 0;
};

}  // namespace tilesweep
