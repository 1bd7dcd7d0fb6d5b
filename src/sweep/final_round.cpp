#include "sweep/final_round.h"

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
constexpr double kSustainedSeconds = 0.12;
constexpr double kLeastMargin = 0.005;

double round_seconds(const SearchHistory& history, FinalRound::Length length) {
  if (length == FinalRound::Length::sustained) return kSustainedSeconds;
  return (history.on_cpu() ? kCpuRoundSeconds : kRoundSeconds) /
         (length == FinalRound::Length::brief ? 2 : 1);
}

}  // namespace

Notify about(const SearchHistory& history, const Notify& notify) {
  return [&](const std::string& message) {
    notify(fmt::format("{}: {}", shape_text(history.subject().problem), message));
  };
}

bool beats_beyond_noise(const Timing& challenger, const Timing& incumbent) {
  // The standard error of a median is 0.93 interquartile ranges over the root of the count.
  const auto error = [](const Timing& timing) { return 0.93 * timing.spread / std::sqrt(timing.samples); };
  const double margin = std::max(kLeastMargin, 2 * std::hypot(error(challenger), error(incumbent)));
  return challenger.us * (1 + margin) < incumbent.us;
}

FinalRound::FinalRound(SearchHistory& history, Measurer& measurer, std::optional<Config> incumbent,
                       const Notify& notify, Length length)
    : history_(history),
      measurer_(measurer),
      notify_(notify),
      round_seconds_(round_seconds(history, length)) {
  if (incumbent) incumbents_.push_back(std::move(*incumbent));
}

bool FinalRound::add(const Config& config, Checked level) {
  const std::optional<double> us = history_.time_of(config);
  if (!us) return false;
  if (Checked& checked = history_.checked[config.text()]; checked < level) {
    const Attempt attempt = measurer_.confirm(history_.subject(), config, *us, level == Checked::all_data);
    if (attempt.status != Status::ok) {
      history_.record(config, attempt);
      std::erase(finalists_, config);
      return false;
    }
    checked = level;
  }
  if (std::ranges::count(finalists_, config) == 0) finalists_.push_back(config);
  return true;
}

void FinalRound::add_leaders(std::size_t count, Checked level) {
  double limit_us = kForever;
  for (const Config& config : history_.leaders(history_.measurements().size())) {
    const double us = history_.time_of(config).value_or(kForever);
    if (finalists_.size() == count || us > limit_us) break;
    // The limit is set by the runner-up, in case the leader was lucky.
    if (add(config, level) && finalists_.size() == 2)
      limit_us = us * (history_.on_cpu() ? kCpuScreeningError : kScreeningError);
  }
  for (const Config& incumbent : incumbents_) add(incumbent, level);
}

void FinalRound::add_incumbent(const Config& config, Checked level) {
  incumbents_.push_back(config);
  add(config, level);
}

void FinalRound::run_round(std::span<const Config> configs, bool with_vendor) {
  double slowest_us = 0;
  for (const Config& config : configs)
    slowest_us = std::max(slowest_us, history_.time_of(config).value_or(0));
  // If the vendor's default is a finalist, it need not run a second time as the peer.
  const auto vendor =
      std::ranges::find_if(configs, [this](const Config& c) { return c == history_.vendor_default(); });
  last_round_ = measurer_.time_in_turn(history_.subject(), configs, slowest_us,
                                       with_vendor && vendor == configs.end(), round_seconds_);
  if (with_vendor && vendor != configs.end()) {
    last_round_.vendor = vendor_name(history_.subject().provenance.device);
    last_round_.vendor_us = last_round_.timings[vendor - configs.begin()].us;
  }
  history_.record_round(configs, last_round_.timings);
  if (!last_round_.vendor_fault.empty()) notify_(last_round_.vendor_fault);
}

void FinalRound::time_in_turn(bool with_vendor) {
  if (finalists_.empty()) return;
  try {
    run_round(finalists_, with_vendor);
    return;
  } catch (const WorkerFailure& failure) {
    notify_(fmt::format("the finalists are timed again, since their round failed: {}", failure.what()));
  }
  // Each runs alone, so that a failure can be charged to it.
  std::erase_if(finalists_, [this](const Config& config) {
    try {
      run_round({&config, 1}, false);
      return false;
    } catch (const WorkerFailure& failure) {
      if (failure.stage == Stage::setup) throw;
      history_.record(config, {.status = failure.status, .log = failure.what()});
      return true;
    }
  });
  if (finalists_.size() > 1) run_round(finalists_, false);
}

const Config& FinalRound::winner() const {
  const auto timing = [this](const Config& config) {
    const Measurement& measurement = *history_.find(config);
    return Timing{measurement.time_us, measurement.spread, measurement.samples};
  };
  const Config& quickest =
      *std::ranges::min_element(finalists_, {}, [&](const Config& c) { return timing(c).us; });
  const Config* incumbent = nullptr;
  for (const Config& config : finalists_) {
    if (std::ranges::count(incumbents_, config) == 0) continue;
    if (incumbent == nullptr || timing(config).us < timing(*incumbent).us) incumbent = &config;
  }
  const bool stays = incumbent != nullptr && !beats_beyond_noise(timing(quickest), timing(*incumbent));
  return stays ? *incumbent : quickest;
}

bool FinalRound::add_faster_screened(std::size_t count) {
  if (finalists_.empty()) return false;
  const std::size_t before = finalists_.size();
  const std::optional<double> winner_us = history_.time_of(winner());
  for (const Config& config : history_.leaders(before + count)) {
    if (finalists_.size() < before + count && history_.time_of(config) < winner_us) add(config);
  }
  return finalists_.size() > before;
}

void FinalRound::check_winner() {
  while (!finalists_.empty() && !add(Config(winner()), Checked::all_data)) {
  }
}

void FinalRound::conclude(Effort effort) {
  const DeviceConditions& conditions = last_round_.conditions;
  history_.record(Verdict{.winner = finalists_.empty() ? std::nullopt : std::optional(winner().text()),
                          .effort = effort,
                          .vendor = last_round_.vendor,
                          .vendor_us = last_round_.vendor_us,
                          .sm_clock_mhz = conditions.sm_clock_mhz,
                          .memory_clock_mhz = conditions.memory_clock_mhz,
                          .throttled = conditions.throttled,
                          .other_processes = conditions.other_processes});
}

}  // namespace tilesweep
