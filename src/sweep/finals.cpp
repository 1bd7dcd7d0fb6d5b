#include "sweep/finals.h"

#include <algorithm>
#include <cmath>

#include "families/vendor.h"

namespace tilesweep {
namespace {

// A screened time is rarely further than this from the time in turn.
constexpr double kScreeningError = 1.06;
constexpr double kCpuScreeningError = 1.3;
constexpr double kRoundSeconds = 0.015;
constexpr double kCpuRoundSeconds = 0.1;
constexpr double kLeastMargin = 0.005;

}  // namespace

Notify about(const Ledger& ledger, const Notify& notify) {
  return [&](const std::string& message) {
    notify(fmt::format("{}: {}", shape_text(ledger.subject().problem), message));
  };
}

bool beats_beyond_noise(const Timing& challenger, const Timing& incumbent) {
  // The standard error of a median is 0.93 interquartile ranges over the root of the count.
  const auto error = [](const Timing& timing) { return 0.93 * timing.spread / std::sqrt(timing.samples); };
  const double margin = std::max(kLeastMargin, 2 * std::hypot(error(challenger), error(incumbent)));
  return challenger.us * (1 + margin) < incumbent.us;
}

Finals::Finals(Ledger& ledger, Measurer& measurer, std::optional<Config> incumbent, const Notify& notify,
               bool brief)
    : ledger_(ledger),
      measurer_(measurer),
      incumbent_(std::move(incumbent)),
      notify_(notify),
      round_seconds_((ledger.on_cpu() ? kCpuRoundSeconds : kRoundSeconds) / (brief ? 2 : 1)) {}

bool Finals::enter(const Config& config, Checked level) {
  const std::optional<double> us = ledger_.time_of(config);
  if (!us) return false;
  if (Checked& checked = ledger_.checked[config.text()]; checked < level) {
    const Attempt attempt = measurer_.confirm(ledger_.subject(), config, *us, level == Checked::all_data);
    if (attempt.status != Status::ok) {
      ledger_.record(config, attempt);
      std::erase(field_, config);
      return false;
    }
    checked = level;
  }
  if (std::ranges::count(field_, config) == 0) field_.push_back(config);
  return true;
}

void Finals::enter_leaders(std::size_t count, Checked level) {
  double limit_us = kForever;
  for (const Config& config : ledger_.leaders(ledger_.measurements().size())) {
    const double us = ledger_.time_of(config).value_or(kForever);
    if (field_.size() == count || us > limit_us) break;
    // The limit is set by the runner-up, in case the leader was lucky.
    if (enter(config, level) && field_.size() == 2)
      limit_us = us * (ledger_.on_cpu() ? kCpuScreeningError : kScreeningError);
  }
  if (incumbent_) enter(*incumbent_, level);
}

void Finals::run_round(std::span<const Config> configs, bool with_vendor) {
  double slowest_us = 0;
  for (const Config& config : configs) slowest_us = std::max(slowest_us, ledger_.time_of(config).value_or(0));
  // If the vendor's default is a finalist, it need not run a second time as the peer.
  const auto vendor =
      std::ranges::find_if(configs, [this](const Config& c) { return c == ledger_.vendor_default(); });
  last_round_ = measurer_.race(ledger_.subject(), configs, slowest_us, with_vendor && vendor == configs.end(),
                               round_seconds_);
  if (with_vendor && vendor != configs.end()) {
    last_round_.vendor = vendor_name(ledger_.subject().provenance.device);
    last_round_.vendor_us = last_round_.timings[vendor - configs.begin()].us;
  }
  ledger_.record_round(configs, last_round_.timings);
  if (!last_round_.vendor_fault.empty()) notify_(last_round_.vendor_fault);
}

void Finals::race(bool with_vendor) {
  if (field_.empty()) return;
  try {
    run_round(field_, with_vendor);
    return;
  } catch (const WorkerFailure& failure) {
    notify_(fmt::format("the finalists are timed again, since their round failed: {}", failure.what()));
  }
  // Alone, each can only be to blame itself.
  std::erase_if(field_, [this](const Config& config) {
    try {
      run_round({&config, 1}, false);
      return false;
    } catch (const WorkerFailure& failure) {
      if (failure.stage == Stage::setup) throw;
      ledger_.record(config, {.status = failure.status, .log = failure.what()});
      return true;
    }
  });
  if (field_.size() > 1) run_round(field_, false);
}

const Config& Finals::winner() const {
  const auto timing = [this](const Config& config) {
    const Measurement& measurement = *ledger_.find(config);
    return Timing{measurement.time_us, measurement.spread, measurement.samples};
  };
  const Config& quickest =
      *std::ranges::min_element(field_, {}, [&](const Config& c) { return timing(c).us; });
  const auto incumbent = std::ranges::find_if(field_, [this](const Config& c) { return c == incumbent_; });
  const bool stays = incumbent != field_.end() && !beats_beyond_noise(timing(quickest), timing(*incumbent));
  return stays ? *incumbent : quickest;
}

bool Finals::enter_undercutters(std::size_t count) {
  if (field_.empty()) return false;
  const std::size_t before = field_.size();
  const std::optional<double> winner_us = ledger_.time_of(winner());
  for (const Config& config : ledger_.leaders(before + count)) {
    if (field_.size() < before + count && ledger_.time_of(config) < winner_us) enter(config);
  }
  return field_.size() > before;
}

void Finals::check_winner() {
  while (!field_.empty() && !enter(Config(winner()), Checked::all_data)) {
  }
}

void Finals::conclude(Effort effort) {
  const DeviceConditions& conditions = last_round_.conditions;
  ledger_.record(Verdict{.winner = field_.empty() ? std::nullopt : std::optional(winner().text()),
                         .effort = effort,
                         .vendor = last_round_.vendor,
                         .vendor_us = last_round_.vendor_us,
                         .sm_clock_mhz = conditions.sm_clock_mhz,
                         .memory_clock_mhz = conditions.memory_clock_mhz,
                         .throttled = conditions.throttled,
                         .other_processes = conditions.other_processes});
}

}  // namespace tilesweep
