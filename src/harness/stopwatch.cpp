#include "harness/stopwatch.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "harness/routing.h"

namespace tilesweep {
namespace {

constexpr int kMostStamps = kMaxLaunches + 2;
// A graph first waits this long on the device, so that the host has handed all of it over before any is
// timed.
constexpr u64 kLeadInNs = 15'000;

// The rotating scales are too small to count.
std::size_t rotated_bytes(std::span<const Operand> operands) {
  std::size_t bytes = 0;
  for (const Operand& operand : operands)
    bytes += operand.rotates && operand.is_matrix() ? rotation_step(operand) : 0;
  return bytes;
}

Harness::Role pool_role(const Operand& operand) {
  if (operand.role == Operand::Role::scale) return Harness::Role::scales;
  return operand.rotates ? Harness::Role::rotated : Harness::Role::fixed;
}

}  // namespace

Stopwatch::Stopwatch(Harness& harness, std::span<const Operand> operands, const Operands& outputs,
                     std::span<const std::int32_t> group_ends)
    : harness_(harness),
      operands_(outputs),
      groups_(group_ends.size()),
      stamps_(harness.borrow(kMostStamps * sizeof(u64))) {
  const std::vector<std::int32_t> routed_ends = disjoint_routings(group_ends);
  routings_ = routed_ends.size() / groups_;
  if (routings_ > 1) routed_ends_ = harness.upload(routed_ends);
  const std::size_t groups_read = routings_ * std::max<std::size_t>(groups_in_use(group_ends), 1);
  copies_ =
      harness.copies_to_rotate(std::max(rotated_bytes(operands) / groups_ * groups_read, kOperandAlignment));

  struct Pool {
    std::size_t bytes = 0;
    std::vector<std::pair<const Operand*, std::size_t>> offsets;
  };
  std::map<std::pair<Harness::Role, DType>, Pool> pools;
  for (const Operand& operand : operands) {
    if (!operand.is_input()) continue;
    if (operand.is_packed()) {
      const std::size_t step = rotation_step(operand);
      std::byte* const first =
          pools_.emplace_back(harness.record_pool(operand.packing, copies_ * step)).get();
      operand.bind(operands_, first);
      rotations_.push_back({operand.bind, first, step});
      continue;
    }
    const Harness::Role role = pool_role(operand);
    Pool& pool = pools[{role, operand.extent.dtype}];
    // The inputs of the fixed pool stay in the cache anyway, so they may overlap.
    const std::size_t offset = role == Harness::Role::fixed ? 0 : pool.bytes;
    pool.offsets.emplace_back(&operand, offset);
    pool.bytes = std::max(pool.bytes, offset + (operand.rotates ? copies_ : 1) * rotation_step(operand));
  }
  for (const auto& [kind, pool] : pools) {
    std::byte* const memory = pools_.emplace_back(harness.pool(kind.first, kind.second, pool.bytes)).get();
    for (const auto& [operand, offset] : pool.offsets) {
      std::byte* const first = memory + offset + skew_of(operand->extent);
      operand->bind(operands_, first);
      if (operand->rotates) rotations_.push_back({operand->bind, first, rotation_step(*operand)});
    }
  }
}

Operands Stopwatch::next_operands() {
  cursor_ = (cursor_ + 1) % (copies_ * routings_);
  Operands operands = operands_;
  if (routed_ends_)
    operands.offsets =
        reinterpret_cast<const std::int32_t*>(routed_ends_.get()) + cursor_ / copies_ * groups_;
  for (const Rotation& rotation : rotations_)
    rotation.bind(operands, rotation.first + cursor_ % copies_ * rotation.step);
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

LaunchTimer Stopwatch::timer_for(const std::vector<const Plan*>& plans) {
  return {
      .run = [this, plans](
                 std::optional<std::size_t> plan, int warm_up,
                 int launches) { return run_once(plan ? plans[*plan] : nullptr, warm_up, launches); },
      .sustain = [this, plans](std::size_t plan, double seconds) { return sustain(*plans[plan], seconds); },
      .stamp_us = stamp_us(),
      .on_gpu = harness_.device().info().backend != Backend::cpu};
}

Timing Stopwatch::screen(const Plan& plan, int launches) {
  return time_briefly(timer_for({&plan}), 0, launches);
}

std::vector<Timing> Stopwatch::time_in_turn(const std::vector<const Plan*>& plans, double seconds) {
  if (plans.empty()) return {};
  return tilesweep::time_in_turn(timer_for(plans), plans.size(), seconds);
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
  return tilesweep::time_sustained(timer_for(plans), plans.size(), seconds_each);
}

}  // namespace tilesweep
