#include "report/html_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "configs/bounds.h"
#include "report/labels.h"
#include "report/parameter_effects.h"
#include "report/roofline.h"
#include "report/text_table.h"
#include "support/embedded.h"

namespace tilesweep {

std::span<const EmbeddedFile> report_page_files();

namespace {

// Failures that differ only in the numbers of their first line are one kind.
class FailureKinds {
 public:
  void add(const Problem& problem, const Measurement& failure) {
    std::string pattern = failure.log.substr(0, failure.log.find('\n'));
    std::erase_if(pattern, [](char letter) {
      return (letter >= '0' && letter <= '9') || letter == '.' || letter == '-';
    });
    if (kinds_.size() >= kMaxKinds && !kinds_.contains({failure.status, pattern})) pattern.clear();
    Kind& kind = kinds_[{failure.status, pattern}];
    if (++kind.count > kMaxExamples) return;
    kind.examples.push_back(
        {{"shape", shape_text(problem)}, {"config", config_summary(failure.config)}, {"log", failure.log}});
  }

  nlohmann::json to_json() const {
    auto list = nlohmann::json::array();
    for (const auto& [key, kind] : kinds_) {
      list.push_back(
          {{"status", status_name(key.first)}, {"count", kind.count}, {"examples", kind.examples}});
    }
    return list;
  }

 private:
  static constexpr std::size_t kMaxKinds = 100;
  static constexpr int kMaxExamples = 5;
  struct Kind {
    std::int64_t count = 0;
    nlohmann::json::array_t examples;
  };

  std::map<std::pair<Status, std::string>, Kind> kinds_;
};

class ReportSection {
 public:
  void add(const Provenance& provenance, const ProblemResults& results) {
    device_ = provenance.device;
    software_.insert(fmt::format("{}{}kernel {}",
                                 device_.driver.empty() ? "" : "driver " + device_.driver + " · ",
                                 compiler_text(device_) + " · ", kernel_hash_text(provenance.kernel_hash)));
    rows_.push_back({results.problem, results.verdict, results.measurements.size()});
    if (results.verdict) peak_clock_mhz_ = std::max(peak_clock_mhz_, results.verdict->sm_clock_mhz);
    effects_.add(results);
    for (const Measurement& measurement : results.measurements) {
      if (measurement.status != Status::ok) failures_.add(results.problem, measurement);
    }
  }

  nlohmann::json to_json() const {
    const Problem& first = rows_.front().problem;
    auto problems = nlohmann::json::array();
    std::map<std::string, std::size_t> config_indices;
    std::vector<std::string> configs;
    for (const auto& [problem, verdict, measured] : rows_) {
      const TableShape shape = table_shape(problem.key);
      nlohmann::json row{{"m", problem.m},
                         {"n", shape.n},
                         {"k", shape.k},
                         {"measured", measured},
                         {"floor", floor_us(problem, device_, peak_clock_mhz_)},
                         {"effort", verdict ? effort_name(verdict->effort) : "unfinished"}};
      if (verdict && verdict->winner) {
        const auto [config, is_new] = config_indices.try_emplace(*verdict->winner, configs.size());
        if (is_new) configs.push_back(config_summary(*verdict->winner));
        row.update({{"config", config->second},
                    {"time", verdict->winner_us},
                    {"spread", verdict->winner_spread},
                    {"vendor", verdict->vendor},
                    {"vendorTime", verdict->vendor_us},
                    {"throttled", verdict->throttled},
                    {"shared", verdict->other_processes > 0}});
      }
      problems.push_back(std::move(row));
    }
    return {{"device", device_.name},
            {"model", device_model(device_)},
            {"title",
             variant_text(first) + (first.groups() > 1 ? fmt::format(", {} groups", first.groups()) : "")},
            {"software", software_},
            {"bounds", FamilyBounds().of(first.family)},
            {"problems", std::move(problems)},
            {"configs", configs},
            {"parameters", effects_.to_json()},
            {"failures", failures_.to_json()}};
  }

 private:
  struct ProblemRow {
    Problem problem;
    std::optional<Verdict> verdict;
    std::size_t measured;
  };

  DeviceInfo device_;
  int peak_clock_mhz_ = 0;
  std::set<std::string> software_;
  std::vector<ProblemRow> rows_;
  ParameterEffects effects_;
  FailureKinds failures_;
};

}  // namespace

nlohmann::json report_sections(const Database& database, Selection selection) {
  selection.detail = Detail::all;
  std::map<std::tuple<std::string, std::string, ProblemVariant>, ReportSection> sections;
  database.for_each(selection, [&](const Provenance& provenance, const ProblemResults& results) {
    const Problem& problem = results.problem;
    sections[{device_model(provenance.device), problem.family, problem_variant(problem.key)}].add(provenance,
                                                                                                  results);
  });
  auto list = nlohmann::json::array();
  for (const auto& [key, section] : sections) list.push_back(section.to_json());
  return list;
}

std::string report_html(const nlohmann::json& sections) {
  // With no '<' in it, no name or log can end the script element that holds the data.
  std::string data;
  for (const char letter : json_text(sections)) {
    data += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  const auto file = [](std::string_view name) { return embedded_text(report_page_files(), name); };
  return fmt::format(
      fmt::runtime(file("report.html")), fmt::arg("style", file("report.css")), fmt::arg("data", data),
      fmt::arg("script", fmt::format("{}{}{}", file("elements.js"), file("charts.js"), file("report.js"))));
}

}  // namespace tilesweep
