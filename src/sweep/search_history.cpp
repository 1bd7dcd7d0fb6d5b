#include "sweep/search_history.h"

#include <algorithm>

namespace tilesweep {

std::optional<Config> stored_config(const Subject& subject, const std::string& text) {
  const nlohmann::json json = nlohmann::json::parse(text, nullptr, false);
  if (!json.is_object()) return std::nullopt;
  auto parsed = subject.family->parse(json, subject.provenance.device.arch);
  auto* const config = std::get_if<Config>(&parsed);
  if (config == nullptr || !subject.allows(*config) || config->space->why_unsupported(subject.call)) {
    return std::nullopt;
  }
  return std::move(*config);
}

SearchHistory::SearchHistory(Database& database, Subject subject)
    : database_(database),
      subject_(std::move(subject)),
      results_(database.resume(subject_.provenance, subject_.problem)) {
  for (const Measurement& measurement : measurements()) {
    if (is_transient(measurement)) to_retry_.insert(measurement.config);
  }
  std::erase_if(results_.measurements, is_transient);
  for (std::size_t i = 0; i < measurements().size(); ++i) positions_[measurements()[i].config] = i;
}

std::optional<Config> SearchHistory::winner() const {
  if (!results_.verdict || !results_.verdict->winner) return std::nullopt;
  const std::optional<Config> config = stored_config(subject_, *results_.verdict->winner);
  return config && time_of(*config) ? config : std::nullopt;
}

const Measurement* SearchHistory::find(const Config& config) const {
  const auto position = positions_.find(config.text());
  return position == positions_.end() ? nullptr : &measurements()[position->second];
}

std::optional<double> SearchHistory::time_of(const Config& config) const {
  const Measurement* const found = find(config);
  if (found == nullptr || found->status != Status::ok) return std::nullopt;
  return found->time_us;
}

std::vector<Config> SearchHistory::leaders(std::size_t count) const {
  std::vector<const Measurement*> right;
  for (const Measurement& measurement : measurements()) {
    if (measurement.status == Status::ok) right.push_back(&measurement);
  }
  std::ranges::stable_sort(right, {}, &Measurement::time_us);
  std::vector<Config> configs;
  for (const Measurement* measurement : right) {
    if (configs.size() == count) break;
    if (auto config = stored_config(subject_, measurement->config)) configs.push_back(std::move(*config));
  }
  return configs;
}

void SearchHistory::keep(std::span<const Measurement> measurements) {
  database_.record(subject_.provenance, subject_.problem, measurements);
  changed_ = true;
  for (const Measurement& measurement : measurements) {
    to_retry_.erase(measurement.config);
    const auto [position, fresh] = positions_.try_emplace(measurement.config, results_.measurements.size());
    (fresh ? results_.measurements.emplace_back() : results_.measurements[position->second]) = measurement;
  }
}

void SearchHistory::record(const Config& config, const Attempt& attempt) {
  const auto [us, spread, samples] = attempt.timing;
  const Measurement measurement{config.text(), attempt.status,   us,         spread,
                                samples,       Method::screened, attempt.log};
  keep({&measurement, 1});
}

void SearchHistory::record_round(std::span<const Config> configs, std::span<const Timing> timings) {
  std::vector<Measurement> round;
  for (std::size_t i = 0; i < configs.size(); ++i) {
    const auto [us, spread, samples] = timings[i];
    round.push_back({configs[i].text(), Status::ok, us, spread, samples, Method::in_turn});
  }
  keep(round);
}

void SearchHistory::record(const Verdict& verdict) {
  database_.record(subject_.provenance, subject_.problem, verdict);
  results_.verdict = verdict;
  changed_ = true;
}

}  // namespace tilesweep
