#include "harness/timing.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>

namespace tilesweep {
namespace {

// A long launch averages over the noise by itself.
constexpr double kLongLaunchUs = 1500;
constexpr int kMaxRounds = 1001;
// A plan's turn is short, so that all the plans of a round meet the same clocks.
constexpr double kTurnUs = 250;
constexpr double kClockStepUs = 0.03;
// Kernels that take longer than these get fewer launches when they are screened.
constexpr double kShortUs = 50;
constexpr double kLongUs = 500;
constexpr double kLongCpuUs = 5000;
constexpr double kClearlySlower = 1.25;

double quantile(const std::vector<double>& sorted, double share) {
  const double position = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   position - std::floor(position));
}

double mean_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

Timing less_stamps(std::vector<double> periods, double stamp_us) {
  for (double& period : periods) period = std::max(period - stamp_us, kClockStepUs);
  return summarize_samples(std::move(periods));
}

}  // namespace

Timing summarize_samples(std::vector<double> samples) {
  std::ranges::sort(samples);
  const double median = quantile(samples, 0.5);
  const double range = quantile(samples, 0.75) - quantile(samples, 0.25);
  return {median, median > 0 ? range / median : 0, static_cast<int>(samples.size())};
}

void cancel_round_effects(std::vector<std::vector<double>>& samples) {
  if (samples.size() < 2) return;
  std::vector<double> medians;
  for (const std::vector<double>& times : samples) medians.push_back(summarize_samples(times).us);
  if (std::ranges::min(medians) <= 0) return;
  for (std::size_t round = 0; round < samples.front().size(); ++round) {
    std::vector<double> ratios;
    for (std::size_t i = 0; i < samples.size(); ++i) ratios.push_back(samples[i][round] / medians[i]);
    const double effect = summarize_samples(std::move(ratios)).us;
    for (std::vector<double>& times : samples) times[round] = effect > 0 ? times[round] / effect : 0;
  }
}

int screening_launches(double checked_us, double best_us, bool on_gpu, bool warm) {
  const double long_us = on_gpu ? kLongUs : kLongCpuUs;
  const bool comparable = best_us > long_us || (warm && best_us > 0 && checked_us > best_us + long_us);
  if (comparable && checked_us > kClearlySlower * best_us) return 0;
  // The first launch after loading can be far slower than the rest.
  const double likely_us = best_us > 0 && !warm ? std::min(checked_us, 2 * best_us) : checked_us;
  return likely_us < kShortUs ? 7 : likely_us < long_us ? 3 : 1;
}

Timing time_briefly(const LaunchTimer& timer, std::size_t plan, int launches) {
  launches = std::clamp(launches, 1, kMaxLaunches);
  // A kernel that is launched only once or twice is long, and hardly slower the first time.
  return less_stamps(timer.run(plan, launches > 2 ? 1 : 0, launches), timer.stamp_us);
}

std::vector<Timing> time_in_turn(const LaunchTimer& timer, std::size_t plans, double seconds) {
  // All get the same number of launches, and so the same treatment.
  const double rough_us = time_briefly(timer, 0, 1).us;
  const int launches = static_cast<int>(std::clamp(kTurnUs / rough_us, 1.0, 1.0 * kMaxLaunches));
  const int warm_up = rough_us < 2 * kTurnUs ? 1 : 0;

  const bool long_gpu_launch = rough_us > kLongLaunchUs && timer.on_gpu;
  const int min_rounds = long_gpu_launch ? 3 : 5;

  std::vector<std::vector<double>> samples(plans);
  std::vector<double> stamp_samples;
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  for (int round = 0; round < min_rounds || (round < kMaxRounds && std::chrono::steady_clock::now() < end);
       ++round) {
    stamp_samples.push_back(mean_of(timer.run(std::nullopt, 1, kMaxLaunches)));
    for (std::size_t turn = 0; turn < plans; ++turn) {
      const std::size_t i = (turn + round) % plans;
      samples[i].push_back(mean_of(timer.run(i, warm_up, launches)));
    }
  }
  cancel_round_effects(samples);
  const double stamp = summarize_samples(stamp_samples).us;
  std::vector<Timing> timings;
  timings.reserve(plans);
  for (const std::vector<double>& periods : samples) timings.push_back(less_stamps(periods, stamp));
  return timings;
}

std::vector<Timing> time_sustained(const LaunchTimer& timer, std::size_t plans, double seconds_each) {
  timer.sustain(plans - 1, seconds_each / 2);  // Or the first plan would meet a cooler device.
  std::vector<std::vector<double>> samples(plans);
  for (std::size_t turn = 0; turn < 2 * plans; ++turn) {
    const std::size_t i = std::min(turn, 2 * plans - 1 - turn);
    std::ranges::copy(timer.sustain(i, seconds_each), std::back_inserter(samples[i]));
  }
  std::vector<Timing> timings;
  for (const std::vector<double>& periods : samples)
    timings.emplace_back(less_stamps(periods, timer.stamp_us)).us =
        std::max(mean_of(periods) - timer.stamp_us, kClockStepUs);
  return timings;
}

}  // namespace tilesweep
