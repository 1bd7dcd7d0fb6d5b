#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/db_options.h"
#include "report/labels.h"
#include "report/text_table.h"
#include "support/error.h"

namespace tilesweep::cli {
namespace {

struct BestOptions : ReadOptions {
  int top = 5;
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

void print_best(const BestOptions& options) {
  const Database database(options.database, Access::read);
  Selection selection = options.selection(database);
  selection.detail = Detail::all;
  auto problems = nlohmann::json::array();
  std::vector<std::string> tables;
  database.for_each(selection, [&](const Provenance& provenance, const ProblemResults& results) {
    auto configs = nlohmann::json::array();
    TextTable table({{"time us", Align::right}, {"spread", Align::right}, {"timed"}, {"config"}});
    for (const Measurement& measurement : best_measurements(results, options.top)) {
      const bool won = is_winner(results, measurement);
      table.add_row({fmt::format("{:.2f}", measurement.time_us),
                     fmt::format("{:.1f}%", 100 * measurement.spread),
                     std::string(won ? "winner" : method_name(measurement.method)),
                     config_summary(measurement.config)});
      configs.push_back({{"config", nlohmann::json::parse(measurement.config)},
                         {"time_us", measurement.time_us},
                         {"spread", measurement.spread},
                         {"method", method_name(measurement.method)},
                         {"winner", won}});
    }
    if (configs.empty()) return;
    const std::string_view search = results.verdict ? effort_name(results.verdict->effort) : "unfinished";
    tables.push_back(fmt::format("{} {} on {} ({})\n{}", printable(variant_text(results.problem)),
                                 shape_text(results.problem), printable(provenance.device.name), search,
                                 table.text()));
    problems.push_back(problem_json(provenance.device, results.problem));
    problems.back().update({{"search", search}, {"configs", configs}});
  });
  if (problems.empty()) {
    mention_stale(database, selection);
    throw Error("{} has no current config that is right for {}", options.database, options.shape);
  }
  fmt::print("{}", options.json ? json_text({{"problems", problems}}, 2) + '\n'
                                : fmt::to_string(fmt::join(tables, "\n")));
}

}  // namespace

void add_db_best(CLI::App& db) {
  CLI::App& command = *db.add_subcommand("best", "List the best configs for a shape");
  const auto options = std::make_shared<BestOptions>();
  options->add_to(command);
  command.get_option("--shape")->required();
  command.add_option("--top", options->top, "How many to list")
      ->check(CLI::Range(1, 1'000'000))
      ->capture_default_str();
  command.add_flag("--json", options->json, "Print JSON");
  command.callback([options] { print_best(*options); });
}

}  // namespace tilesweep::cli
