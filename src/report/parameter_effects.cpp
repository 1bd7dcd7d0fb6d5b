#include "report/parameter_effects.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

namespace tilesweep {

void ParameterEffects::Mean::add(double ratio) {
  log_sum += std::log(ratio);
  ++count;
}

double ParameterEffects::Mean::value() const { return count == 0 ? 1 : std::exp(log_sum / count); }

const std::vector<std::size_t>& ParameterEffects::settings_of(const std::string& config) {
  const auto [entry, is_new] = configs_.try_emplace(config);
  if (!is_new) return entry->second;
  const auto parameters = nlohmann::json::parse(config);
  for (const auto& [name, value] : parameters.items()) {
    const auto [known, added] = setting_indices_.try_emplace({name, value.dump()}, settings_.size());
    if (added) settings_.push_back({name, value.dump()});
    entry->second.push_back(known->second);
  }
  return entry->second;
}

void ParameterEffects::add(const ProblemResults& results) {
  if (!results.verdict || !results.verdict->winner) return;
  const std::vector<std::size_t>& winning = settings_of(*results.verdict->winner);
  const auto names_kernel = [&](std::size_t setting) { return settings_[setting].parameter == "kernel"; };
  const auto winning_kernel = std::ranges::find_if(winning, names_kernel);
  const auto winner = std::ranges::find(results.measurements, *results.verdict->winner, &Measurement::config);
  if (winner == results.measurements.end() || winner->time_us <= 0) return;
  std::unordered_map<std::size_t, double> slowdowns;
  for (const Measurement& measurement : results.measurements) {
    if (measurement.status != Status::ok || measurement.time_us <= 0) continue;
    // A config that seems quicker than the winner was so only within the noise.
    const double ratio = std::max(1.0, measurement.time_us / winner->time_us);
    const std::vector<std::size_t>& settings = settings_of(measurement.config);
    // A slower kernel's time says nothing about the values that it happens to use.
    const bool other_kernel =
        winning_kernel != winning.end() && std::ranges::count(settings, *winning_kernel) == 0;
    for (const std::size_t setting : settings) {
      if (other_kernel && !names_kernel(setting)) continue;
      double& least = slowdowns.try_emplace(setting, ratio).first->second;
      least = std::min(least, ratio);
    }
  }
  std::map<std::string, std::vector<std::size_t>> tried;
  for (const auto& [setting, slowdown] : slowdowns) {
    tried[settings_[setting].parameter].push_back(setting);
    ++settings_[setting].problems;
  }
  for (const std::size_t setting : winning) ++settings_[setting].wins;

  for (const auto& [parameter, settings] : tried) {
    if (settings.size() < 2) continue;
    double worst = 1;
    for (const std::size_t setting : settings) {
      settings_[setting].slowdown.add(slowdowns[setting]);
      worst = std::max(worst, slowdowns[setting]);
    }
    worst_[parameter].add(worst);
  }
}

nlohmann::json ParameterEffects::to_json() const {
  using nlohmann::json;
  json::array_t parameters;
  for (const auto& [name, worst] : worst_) {
    json::array_t values;
    for (const Setting& setting : settings_) {
      if (setting.parameter != name || setting.problems == 0) continue;
      values.push_back({{"value", json::parse(setting.value)},
                        {"slowdown", setting.slowdown.value()},
                        {"problems", setting.problems},
                        {"wins", setting.wins}});
    }
    std::sort(values.begin(), values.end(),
              [](const json& a, const json& b) { return a["value"] < b["value"]; });
    parameters.push_back({{"name", name}, {"slowdown", worst.value()}, {"values", values}});
  }
  std::stable_sort(parameters.begin(), parameters.end(),
                   [](const json& a, const json& b) { return a["slowdown"] > b["slowdown"]; });
  return parameters;
}

}  // namespace tilesweep
