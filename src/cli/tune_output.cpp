#include "cli/tune_output.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "cli/problem_options.h"
#include "families/work.h"
#include "report/labels.h"
#include "report/text_table.h"

namespace tilesweep::cli {
namespace {

using State = Outcome::State;

constexpr std::array kStateNames{"tuned", "reused", "unfinished", "failed"};
constexpr std::size_t kMostUnreachedRows = 50;
constexpr std::size_t kMaxMessageBytes = 600;

double tflops_of(const Outcome& outcome) {
  return 1e-6 * work_of(outcome.problem).flops / outcome.best->time_us;
}
double gbps_of(const Outcome& outcome) {
  return 1e-3 * work_of(outcome.problem).bytes / outcome.best->time_us;
}

bool has_vendor(const Outcome& outcome) { return outcome.verdict && !outcome.verdict->vendor.empty(); }

// Why an export does not give the problem's M its winner, or empty.
std::string departure_text(const Outcome& outcome) {
  if (!outcome.departure) return {};
  const auto& [exported, reason, ruled_out] = *outcome.departure;
  if (!exported) return fmt::format("not exported, since it {}", reason);
  const auto part = [](const std::string& config, const std::string& other) {
    return config_summary(differing_part(nlohmann::json::parse(config), nlohmann::json::parse(other)));
  };
  const std::string& winner = *outcome.verdict->winner;
  if (outcome.best->config == *exported)
    return fmt::format("{} won here, but {}", part(winner, *exported), reason);
  return fmt::format("the table gets {}, since this one {}", part(*exported, winner), reason);
}

std::string remark_on(const Outcome& outcome) {
  if (outcome.state == State::failed) return "FAILED: " + one_line(outcome.failure);
  if (!outcome.best) return "not reached";
  std::string text = config_summary(outcome.best->config);
  if (outcome.state == State::unfinished)
    text += outcome.verdict ? " (search cut short)" : " (best so far, not yet confirmed)";
  return outcome.departure ? fmt::format("{} ({})", text, departure_text(outcome)) : text;
}

void print_outcome_table(const std::vector<const Outcome*>& outcomes) {
  const auto compared = std::ranges::find_if(outcomes, [](const Outcome* o) { return has_vendor(*o); });
  const std::string vendor = compared == outcomes.end() ? "vendor" : (*compared)->verdict->vendor;
  TextTable table({{"MxNxK"},
                   {"time us", Align::right},
                   {"TFLOP/s", Align::right},
                   {"GB/s", Align::right},
                   {vendor + " us", Align::right},
                   {"speed-up", Align::right},
                   {"tried", Align::right},
                   {"best config"}});
  for (const Outcome* outcome : outcomes) {
    std::vector<std::string> row{
        shape_text(outcome->problem), "-", "-", "-", "-", "-", std::to_string(outcome->configs),
        remark_on(*outcome)};
    if (outcome->best) {
      row[1] = fmt::format("{:.2f}", outcome->best->time_us);
    }
    if (outcome->best && work_of(outcome->problem).bytes > 0) {
      row[2] = fmt::format("{:.{}f}", tflops_of(*outcome), tflops_of(*outcome) < 1 ? 3 : 1);
      row[3] = fmt::format("{:.1f}", gbps_of(*outcome));
    }
    if (has_vendor(*outcome)) {
      row[4] = fmt::format("{:.2f}", outcome->verdict->vendor_us);
      row[5] = fmt::format("{:.2f}x", outcome->verdict->vendor_us / outcome->best->time_us);
    }
    table.add_row(std::move(row));
  }
  fmt::print("{}", table.text());
}

void print_outcome_tables(const TuneReport& report, std::size_t unreached) {
  std::vector<Outcome> outcomes = report.outcomes;
  const bool list_unreached = unreached <= kMostUnreachedRows;
  for (const auto& [device, problems] : report.unreached) {
    for (const Problem& problem : std::span(problems).first(list_unreached ? problems.size() : 0))
      outcomes.push_back({.device = device, .problem = problem});
  }
  std::map<std::string, std::vector<const Outcome*>> tables;
  for (const Outcome& outcome : outcomes) {
    tables[fmt::format("{} on {}", variant_text(outcome.problem), outcome.device.name)].push_back(&outcome);
  }
  for (const auto& [title, rows] : tables) {
    fmt::print("{}{}\n", title == tables.begin()->first ? "" : "\n", printable(title));
    print_outcome_table(rows);
  }
  if (!list_unreached) fmt::print("{} more problems were not reached.\n", unreached);
}

nlohmann::json outcome_json(const Outcome& outcome) {
  nlohmann::json json = problem_json(outcome.device, outcome.problem);
  json.update({{"state", kStateNames.at(static_cast<std::size_t>(outcome.state))},
               {"configs", outcome.configs},
               {"failed_configs", outcome.failed_configs},
               {"was_stale", outcome.was_stale}});
  if (!outcome.failure.empty()) json["failure"] = outcome.failure;
  if (outcome.departure) {
    const std::optional<std::string>& exported = outcome.departure->config;
    json.update({{"note", departure_text(outcome)},
                 {"winner", nlohmann::json::parse(*outcome.verdict->winner)},
                 {"exported", exported ? nlohmann::json::parse(*exported) : nlohmann::json()}});
  }
  if (outcome.best) {
    json.update({{"config", nlohmann::json::parse(outcome.best->config)},
                 {"time_us", outcome.best->time_us},
                 {"spread", outcome.best->spread},
                 {"tflops", tflops_of(outcome)},
                 {"gbps", gbps_of(outcome)}});
  }
  if (const auto& verdict = outcome.verdict) {
    json.update({{"effort", effort_name(verdict->effort)},
                 {"sm_clock_mhz", verdict->sm_clock_mhz},
                 {"throttled", verdict->throttled},
                 {"other_processes", verdict->other_processes}});
    if (has_vendor(outcome)) {
      json.update({{"vendor", verdict->vendor},
                   {"vendor_us", verdict->vendor_us},
                   {"speedup", verdict->vendor_us / outcome.best->time_us}});
    }
  }
  return json;
}

// A problem a line, and no document of them all, since there may be millions.
void print_report_json(const TuneReport& report, const nlohmann::json& skipped,
                       const nlohmann::json& summary) {
  fmt::print("{{\"problems\": [");
  const char* separator = "\n";
  for (const Outcome& outcome : report.outcomes)
    fmt::print("{}{}", std::exchange(separator, ",\n"), json_text(outcome_json(outcome)));
  for (const auto& [device, problems] : report.unreached) {
    std::map<std::pair<std::string, ProblemVariant>, std::string> shared_members;
    for (const Problem& problem : problems) {
      std::string& members = shared_members[{problem.family, problem_variant(problem.key)}];
      if (members.empty()) {
        nlohmann::json json = outcome_json({.device = device, .problem = problem});
        for (const char* extent : {"m", "n", "k"}) json.erase(extent);
        members = json_text(json).substr(1);
      }
      const TableShape shape = table_shape(problem.key);
      fmt::print(R"({}{{"m":{},"n":{},"k":{},{})", std::exchange(separator, ",\n"), problem.m, shape.n,
                 shape.k, members);
    }
  }
  fmt::print("\n],\n\"skipped\": {},\n\"summary\": {}}}\n", json_text(skipped, 2), json_text(summary, 2));
}

void warn_of_conditions(const std::vector<Outcome>& outcomes) {
  const auto count = [&](auto condition) {
    return std::ranges::count_if(outcomes, [&](const Outcome& outcome) {
      return outcome.state == State::tuned && outcome.verdict && condition(*outcome.verdict);
    });
  };
  if (const auto throttled = count([](const Verdict& verdict) { return verdict.throttled; })) {
    fmt::print(
        stderr,
        "Power or heat lowered the clocks during {} final rounds. Times within a round still compare.\n",
        throttled);
  }
  if (const auto shared = count([](const Verdict& verdict) { return verdict.other_processes > 0; })) {
    fmt::print(stderr,
               "Another process was on the GPU during {} final rounds, and may have disturbed them.\n",
               shared);
  }
  std::size_t transient = 0;
  for (const Outcome& outcome : outcomes) transient += outcome.transient_failures;
  if (transient > 0) {
    fmt::print(stderr,
               "{} configs failed for lack of disk space or memory, or were killed. The same command tries "
               "them again.\n",
               transient);
  }
}

}  // namespace

std::string one_line(const std::string& text) {
  return printable(text.size() > kMaxMessageBytes ? text.substr(0, kMaxMessageBytes) + "..." : text);
}

void print_dry_run(const std::vector<Problem>& problems, const Workload& workload, bool json) {
  TextTable table({{"family"}, {"MxNxK"}, {workload.layer_names.empty() ? "" : "layers"}});
  nlohmann::json list = nlohmann::json::array();
  for (const Problem& problem : problems) {
    const auto names = workload.layer_names.find(with_m(problem, 0));
    const bool named = names != workload.layer_names.end();
    if (json) {
      list.push_back(problem_json(problem));
      if (named) list.back()["layers"] = names->second;
    } else {
      table.add_row({variant_text(problem), shape_text(problem),
                     named ? fmt::format("{}", fmt::join(names->second, ", ")) : ""});
    }
  }
  fmt::print("{}", json ? json_text({{"problems", list}, {"skipped", skipped_json(workload)}}, 2) + '\n'
                        : table.text());
  fmt::print(stderr, "{} problems would be tuned.\n", problems.size());
}

void print_tune_report(const TuneReport& report, const Workload& workload, double seconds, bool json) {
  std::array<std::size_t, kStateNames.size()> states{};
  std::size_t configs = 0;
  std::size_t failed_configs = 0;
  for (const Outcome& outcome : report.outcomes) {
    ++states.at(static_cast<std::size_t>(outcome.state));
    configs += outcome.configs;
    failed_configs += outcome.failed_configs;
  }
  std::size_t unreached = 0;
  for (const auto& [device, problems] : report.unreached) unreached += problems.size();
  states.at(static_cast<std::size_t>(State::unfinished)) += unreached;
  if (json) {
    const TimeSpent& spent = report.spent;
    nlohmann::json summary{{"configs", configs},
                           {"failed_configs", failed_configs},
                           {"compiled", report.compiled},
                           {"stopped", report.stopped},
                           {"seconds", seconds},
                           {"device_seconds",
                            {{"start_up", spent.start_up},
                             {"compile_wait", spent.compile_wait},
                             {"reference", spent.reference},
                             {"screening", spent.screening},
                             {"finals", spent.finals},
                             {"rivals", spent.comparisons}}}};
    for (std::size_t i = 0; i < states.size(); ++i) summary[kStateNames.at(i)] = states.at(i);
    print_report_json(report, skipped_json(workload), summary);
  } else {
    print_outcome_tables(report, unreached);
  }
  std::fflush(stdout);
  warn_of_conditions(report.outcomes);
  fmt::print(stderr,
             "{} tuned, {} reused, {} unfinished, {} failed; {} configs tried, {} of them failed; {} "
             "compiles; {:.2f} s\n",
             states[0], states[1], states[2], states[3], configs, failed_configs, report.compiled, seconds);
}

}  // namespace tilesweep::cli
