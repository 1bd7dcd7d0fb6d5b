#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "cli/db_options.h"
#include "report/labels.h"
#include "report/text_table.h"
#include "support/error.h"

namespace tilesweep::cli {
namespace {

struct BestOptions : ReadOptions {
  std::optional<int> top;
  bool json = false;
};

bool is_winner(const ProblemResults& results, const Measurement& measurement) {
  return results.verdict && results.verdict->winner == measurement.config;
}

// The winner, then the other finalists, then the rest: a screened time is too rough to outrank a finalist's.
std::vector<Measurement> best_measurements(const ProblemResults& results, int top) {
  std::vector<Measurement> ranked = results.measurements;
  std::erase_if(ranked, [](const Measurement& measurement) { return measurement.status != Status::ok; });
  std::ranges::stable_sort(ranked, {}, [&](const Measurement& measurement) {
    return std::tuple(!is_winner(results, measurement), measurement.method != Method::in_turn,
                      measurement.time_us);
  });
  ranked.resize(std::min<std::size_t>(ranked.size(), top));
  return ranked;
}

// A config that was wrong or crashed at any M of an N x K is not exported for it, even where it won.
class FaultsElsewhere {
 public:
  FaultsElsewhere(const Database& database, Selection selection) {
    selection.m = 0;
    database.for_each(selection, [this](const Provenance& provenance, const ProblemResults& results) {
      for (const Measurement& one : results.measurements) {
        if (!is_fault(one)) continue;
        notes_.try_emplace(
            key_of(provenance, results.problem, one),
            fmt::format("not exported: {} at {}", status_name(one.status), shape_text(results.problem)));
      }
    });
  }

  // Empty if it has none.
  std::string note_on(const Provenance& provenance, const Problem& problem,
                      const Measurement& measurement) const {
    const auto found = notes_.find(key_of(provenance, problem, measurement));
    return found == notes_.end() ? "" : found->second;
  }

 private:
  using LayerConfig = std::tuple<std::string, std::string, TableShape, std::string>;

  static LayerConfig key_of(const Provenance& provenance, const Problem& problem,
                            const Measurement& measurement) {
    return {device_model(provenance.device), problem.family, table_shape(problem.key), measurement.config};
  }

  std::map<LayerConfig, std::string> notes_;
};

// One problem's best configs, and a note on each, which may be empty.
struct Ranking {
  DeviceInfo device;
  ProblemResults results;
  std::vector<std::string> notes;

  std::string search() const {
    return std::string(results.verdict ? effort_name(results.verdict->effort) : "unfinished");
  }
  std::string config_text(std::size_t i) const {
    return config_summary(results.measurements[i].config) + (notes[i].empty() ? "" : " (" + notes[i] + ")");
  }
};

std::vector<Ranking> read_rankings(const Database& database, Selection selection, bool winners_only,
                                   int top) {
  const FaultsElsewhere faults(database, selection);
  if (!winners_only) selection.detail = Detail::all;
  std::vector<Ranking> rankings;
  database.for_each(selection, [&](const Provenance& provenance, const ProblemResults& results) {
    Ranking ranking{provenance.device, {results.problem, best_measurements(results, top), results.verdict}};
    const std::vector<Measurement>& best = ranking.results.measurements;
    if (best.empty() || (winners_only && !is_winner(results, best.front()))) return;
    for (const Measurement& measurement : best)
      ranking.notes.push_back(faults.note_on(provenance, results.problem, measurement));
    rankings.push_back(std::move(ranking));
  });
  return rankings;
}

std::string rankings_json(const std::vector<Ranking>& rankings) {
  auto problems = nlohmann::json::array();
  for (const Ranking& ranking : rankings) {
    auto configs = nlohmann::json::array();
    for (const Measurement& measurement : ranking.results.measurements) {
      const std::string& note = ranking.notes[configs.size()];
      configs.push_back({{"config", nlohmann::json::parse(measurement.config)},
                         {"time_us", measurement.time_us},
                         {"spread", measurement.spread},
                         {"method", method_name(measurement.method)},
                         {"winner", is_winner(ranking.results, measurement)}});
      if (!note.empty()) configs.back()["note"] = note;
    }
    problems.push_back(problem_json(ranking.device, ranking.results.problem));
    problems.back().update({{"search", ranking.search()}, {"configs", configs}});
  }
  return json_text({{"problems", problems}}, 2) + '\n';
}

// A table for each problem.
std::string rankings_text(const std::vector<Ranking>& rankings) {
  std::vector<std::string> tables;
  for (const Ranking& ranking : rankings) {
    const ProblemResults& results = ranking.results;
    TextTable table({{"time us", Align::right}, {"spread", Align::right}, {"timed"}, {"config"}});
    for (std::size_t i = 0; i < results.measurements.size(); ++i) {
      const Measurement& measurement = results.measurements[i];
      table.add_row(
          {fmt::format("{:.2f}", measurement.time_us), fmt::format("{:.1f}%", 100 * measurement.spread),
           std::string(is_winner(results, measurement) ? "winner" : method_name(measurement.method)),
           ranking.config_text(i)});
    }
    tables.push_back(fmt::format("{} {} on {} ({})\n{}", printable(variant_text(results.problem)),
                                 shape_text(results.problem), printable(ranking.device.name),
                                 ranking.search(), table.text()));
  }
  return fmt::to_string(fmt::join(tables, "\n"));
}

// A row for each problem.
std::string winners_text(std::vector<Ranking> rankings) {
  std::ranges::stable_sort(rankings, {}, [](const Ranking& one) {
    return std::pair(one.device.name, variant_text(one.results.problem));
  });
  TextTable table({{"device"}, {"family"}, {"MxNxK"}, {"time us", Align::right}, {"search"}, {"winner"}});
  for (const Ranking& ranking : rankings) {
    const ProblemResults& results = ranking.results;
    table.add_row({ranking.device.name, variant_text(results.problem), shape_text(results.problem),
                   fmt::format("{:.2f}", results.measurements.front().time_us), ranking.search(),
                   ranking.config_text(0)});
  }
  return table.text();
}

void print_best(const BestOptions& options) {
  const Database database(options.database, Access::read);
  const Selection selection = options.selection(database);
  const bool winners_only = options.shape.empty() && !options.top;
  const std::vector<Ranking> rankings =
      read_rankings(database, selection, winners_only, winners_only ? 1 : options.top.value_or(5));
  if (rankings.empty()) {
    mention_stale(database, selection);
    throw Error("{} has no current config that is right{}", options.database,
                options.shape.empty() ? "" : " for " + options.shape);
  }
  fmt::print("{}", options.json   ? rankings_json(rankings)
                   : winners_only ? winners_text(rankings)
                                  : rankings_text(rankings));
}

}  // namespace

void add_db_best(CLI::App& db) {
  CLI::App& command = *db.add_subcommand("best", "List every winner, or the best configs for one shape");
  const auto options = std::make_shared<BestOptions>();
  options->add_to(command);
  command.add_option("--top", options->top, "How many to list for each problem (default: 5 with --shape)")
      ->check(CLI::Range(1, 1'000'000));
  command.add_flag("--json", options->json, "Print JSON");
  command.callback([options] { print_best(*options); });
}

}  // namespace tilesweep::cli
