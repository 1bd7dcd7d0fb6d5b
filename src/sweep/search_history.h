#pragma once

#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "problem/columns.h"
#include "store/database.h"
#include "sweep/workers/measurer.h"

namespace tilesweep {

// The config that a stored text stands for, unless the family or the constraints no longer allow it.
std::optional<Config> stored_config(const Subject& subject, const std::string& text);

// How far a config has been verified. Each level includes those before it.
enum class Checked : std::uint8_t { exact_data, repeated_random_data, all_data };

// One problem's results. Each is written to the database as it comes.
class SearchHistory {
 public:
  // Reads what the database has. A config that failed through no fault of its own counts as untried.
  SearchHistory(Database& database, Subject subject);

  const Subject& subject() const { return subject_; }
  const Call& call() const { return subject_.call; }
  bool on_cpu() const { return subject().provenance.device.backend == Backend::cpu; }
  const std::vector<Measurement>& measurements() const { return results_.measurements; }
  const std::optional<Verdict>& verdict() const { return results_.verdict; }
  std::optional<Config> winner() const;
  std::optional<Config> vendor_default() const {
    return subject_.family->vendor_default(subject_.provenance.device.arch);
  }

  // Null if it has not been tried.
  const Measurement* find(const Config& config) const;
  // The texts of the configs that are untried only for that reason.
  const std::set<std::string>& to_retry() const { return to_retry_; }
  // Its time, unless it is untried or has failed.
  std::optional<double> time_of(const Config& config) const;
  // The quickest configs that have not failed and are still allowed, in order.
  std::vector<Config> leaders(std::size_t count) const;

  void record(const Config& config, const Attempt& attempt);
  void record_round(std::span<const Config> configs, std::span<const Timing> timings);
  void record(const Verdict& verdict);
  // This problem is its top.
  void record(const StoredBucket& bucket) { database_.record(subject_.provenance, subject_.problem, bucket); }

  // Whether this run has added to it.
  bool changed() const { return changed_; }
  // In this run. A config that has a time has met the exact data.
  std::unordered_map<std::string, Checked> checked;
  // Whether this run has taken it up as a search.
  bool searched = false;
  // Why this run could not tune the problem, or empty.
  std::string failure;

 private:
  void keep(std::span<const Measurement> measurements);

  Database& database_;
  Subject subject_;
  ProblemResults results_;
  std::unordered_map<std::string, std::size_t> positions_;  // By config.
  std::set<std::string> to_retry_;
  bool changed_ = false;
};

}  // namespace tilesweep
