#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <unordered_map>
#include <vector>

#include "store/records.h"

namespace tilesweep {

// Which parameters mattered. A value's slowdown on a problem is the best time of any config with that value
// over the winner's: what it costs to pin the parameter and tune the others.
class ParameterEffects {
 public:
  void add(const ProblemResults& results);

  // [{"name", "slowdown", "values": [{"value", "slowdown", "problems", "wins"}]}], the costliest first. A
  // parameter's slowdown is that of each problem's worst value. All are geometric means over the problems on
  // which the parameter varied. "problems" and "wins" count all on which the value was tried.
  nlohmann::json to_json() const;

 private:
  struct Mean {
    double log_sum = 0;
    int count = 0;

    void add(double ratio);
    double value() const;
  };
  struct Setting {
    std::string parameter;
    std::string value;  // As JSON.
    Mean slowdown;
    int problems = 0;
    int wins = 0;
  };

  const std::vector<std::size_t>& settings_of(const std::string& config);

  std::vector<Setting> settings_;
  std::map<std::pair<std::string, std::string>, std::size_t> setting_indices_;
  std::unordered_map<std::string, std::vector<std::size_t>> configs_;
  std::map<std::string, Mean> worst_;
};

}  // namespace tilesweep
