#include "harness/stopwatch.h"

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <numeric>

namespace tilesweep {
namespace {

constexpr int kMaxLaunches = 12;
constexpr int kMostStamps = kMaxLaunches + 2;
// A long launch averages over the noise by itself.
constexpr double kLongLaunchUs = 1500;
constexpr int kMaxRounds = 1001;
// A plan's turn is short, so that all the plans of a round meet the same clocks.
constexpr double kTurnUs = 250;
constexpr double kClockStepUs = 0.03;
// A graph first waits this long on the device, so that the host has handed all of it over before any is
// timed.
constexpr u64 kLeadInNs = 15'000;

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

// The rotating scales are too small to count.
std::size_t rotated_bytes(std::span<const Operand> operands) {
  std::size_t bytes = 0;
  for (const Operand& operand : operands)
    bytes += operand.rotates && operand.is_matrix() ? room_for(operand.extent) : 0;
  return std::max(bytes, kOperandAlignment);
}

Harness::Role pool_role(const Operand& operand) {
  if (operand.role == Operand::Role::scale) return Harness::Role::scales;
  return operand.rotates ? Harness::Role::rotated : Harness::Role::fixed;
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

Stopwatch::Stopwatch(Harness& harness, std::span<const Operand> operands, const Operands& outputs)
    : harness_(harness),
      operands_(outputs),
      copies_(harness.copies_to_rotate(rotated_bytes(operands))),
      stamps_(harness.borrow(kMostStamps * sizeof(u64))) {
  struct Pool {
    std::size_t bytes = 0;
    std::vector<std::pair<const Operand*, std::size_t>> offsets;
  };
  std::map<std::pair<Harness::Role, DType>, Pool> pools;
  for (const Operand& operand : operands) {
    if (!operand.is_input()) continue;
    const Harness::Role role = pool_role(operand);
    Pool& pool = pools[{role, operand.extent.dtype}];
    // The inputs of the fixed pool stay in the cache anyway, so they may overlap.
    const std::size_t offset = role == Harness::Role::fixed ? 0 : pool.bytes;
    pool.offsets.emplace_back(&operand, offset);
    pool.bytes =
        std::max(pool.bytes, offset + (operand.rotates ? copies_ : 1) * room_for(padded_extent(operand)));
  }
  for (const auto& [kind, pool] : pools) {
    std::byte* const memory = pools_.emplace_back(harness.pool(kind.first, kind.second, pool.bytes)).get();
    for (const auto& [operand, offset] : pool.offsets) {
      std::byte* const first = memory + offset + skew_of(operand->extent);
      operand->bind(operands_, first);
      if (operand->rotates) rotations_.push_back({operand->bind, first, room_for(padded_extent(*operand))});
    }
  }
}

Operands Stopwatch::next_operands() {
  cursor_ = (cursor_ + 1) % copies_;
  Operands operands = operands_;
  for (const Rotation& rotation : rotations_)
    rotation.bind(operands, rotation.first + cursor_ * rotation.step);
  return operands;
}

// Each graph is launched only once, so that the weights keep rotating however few launches it has.
std::vector<double> Stopwatch::run_once(const Plan* plan, int warm_up, int launches) {
  auto* const stamps = reinterpret_cast<u64*>(stamps_.get());
  const auto graph = harness_.device().record(harness_.stream(), [&] {
    harness_.run(kStampJob, harness::Stamp{stamps, kLeadInNs}, 1);
    for (int i = 1; i <= warm_up + launches; ++i) {
      if (plan != nullptr) harness_.launch(*plan, next_operands());
      harness_.run(kStampJob, harness::Stamp{stamps + i, 0}, 1);
    }
  });
  graph->launch(harness_.stream());
  std::array<u64, kMostStamps> times{};
  harness_.device().copy(times.data(), stamps, sizeof times, harness_.stream());
  std::vector<double> periods;
  for (int i = warm_up; i < warm_up + launches; ++i) {
    periods.push_back(1e-3 * static_cast<double>(times.at(i + 1) - times.at(i)));
  }
  return periods;
}

double Stopwatch::stamp_us() {
  if (!stamp_us_) {
    // This launch loads the kernel, which must not happen while a graph is recorded.
    harness_.run(kStampJob, harness::Stamp{reinterpret_cast<u64*>(stamps_.get()), 0}, 1);
    stamp_us_ = summarize_samples(run_once(nullptr, 1, kMaxLaunches)).us;
    harness_.evict_cache();
  }
  return *stamp_us_;
}

Timing Stopwatch::screen(const Plan& plan, int launches) {
  const double stamp = stamp_us();
  launches = std::clamp(launches, 1, kMaxLaunches);
  // A kernel that is launched only once or twice is long, and hardly slower the first time.
  return less_stamps(run_once(&plan, launches > 2 ? 1 : 0, launches), stamp);
}

std::vector<Timing> Stopwatch::time_in_turn(const std::vector<const Plan*>& plans, double seconds) {
  if (plans.empty()) return {};
  // All get the same number of launches, and so the same treatment.
  const double rough_us = screen(*plans.front(), 1).us;
  const int launches = static_cast<int>(std::clamp(kTurnUs / rough_us, 1.0, 1.0 * kMaxLaunches));
  const int warm_up = rough_us < 2 * kTurnUs ? 1 : 0;

  const bool long_gpu_launch = rough_us > kLongLaunchUs && harness_.device().info().backend != Backend::cpu;
  const int min_rounds = long_gpu_launch ? 3 : 5;

  std::vector<std::vector<double>> samples(plans.size());
  std::vector<double> stamp_samples;
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  for (int round = 0; round < min_rounds || (round < kMaxRounds && std::chrono::steady_clock::now() < end);
       ++round) {
    stamp_samples.push_back(mean_of(run_once(nullptr, 1, kMaxLaunches)));
    for (std::size_t turn = 0; turn < plans.size(); ++turn) {
      const std::size_t i = (turn + round) % plans.size();
      samples[i].push_back(mean_of(run_once(plans[i], warm_up, launches)));
    }
  }
  cancel_round_effects(samples);
  const double stamp = summarize_samples(stamp_samples).us;
  std::vector<Timing> timings;
  timings.reserve(plans.size());
  for (const std::vector<double>& periods : samples) timings.push_back(less_stamps(periods, stamp));
  return timings;
}

std::vector<double> Stopwatch::sustain(const Plan& plan, double seconds) {
  constexpr int kSamples = 4;
  constexpr int kParts = 2 * kSamples;
  auto* const stamps = reinterpret_cast<u64*>(stamps_.get());
  const double launches_in_part = 1e6 * seconds / kParts / screen(plan, 1).us;
  const int replays = static_cast<int>(std::ceil(launches_in_part / kMaxLaunches));
  const int launches = static_cast<int>(std::ceil(launches_in_part / replays));
  const auto graph = harness_.device().record(harness_.stream(), [&] {
    for (int i = 0; i < launches; ++i) {
      harness_.launch(plan, next_operands());
      harness_.run(kStampJob, harness::Stamp{stamps + kParts, 0}, 1);
    }
  });
  for (int part = 0; part < kParts; ++part) {
    for (int replay = 0; replay < replays; ++replay) graph->launch(harness_.stream());
    harness_.run(kStampJob, harness::Stamp{stamps + part, 0}, 1);
  }
  std::array<u64, kParts> times{};
  harness_.device().copy(times.data(), stamps, sizeof times, harness_.stream());
  std::vector<double> periods;
  for (int part = kSamples; part < kParts; ++part)
    periods.push_back(1e-3 * static_cast<double>(times.at(part) - times.at(part - 1)) / (replays * launches));
  return periods;
}

std::vector<Timing> Stopwatch::time_sustained(const std::vector<const Plan*>& plans, double seconds_each) {
  if (plans.empty()) return {};
  sustain(*plans.back(), seconds_each / 2);  // Or the first plan would meet a cooler device.
  std::vector<std::vector<double>> samples(plans.size());
  for (std::size_t turn = 0; turn < 2 * plans.size(); ++turn) {
    const std::size_t i = std::min(turn, 2 * plans.size() - 1 - turn);
    std::ranges::copy(sustain(*plans[i], seconds_each), std::back_inserter(samples[i]));
  }
  std::vector<Timing> timings;
  for (const std::vector<double>& periods : samples)
    timings.emplace_back(less_stamps(periods, stamp_us())).us =
        std::max(mean_of(periods) - stamp_us(), kClockStepUs);
  return timings;
}

}  // namespace tilesweep
