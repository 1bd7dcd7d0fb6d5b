#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/db_options.h"
#include "report/comparison.h"
#include "report/labels.h"
#include "report/text_table.h"
#include "support/error.h"

namespace tilesweep::cli {
namespace {

struct CompareOptions : ReadOptions {
  std::string baseline;
  std::string baseline_device;
  double tolerance_percent = 5;
  bool json = false;
};

std::string trend_name(Trend trend) {
  return std::array{"broken", "slower", "level", "faster"}.at(static_cast<std::size_t>(trend));
}

// The model named, or else the only one, or else the same as on the other side.
std::string baseline_model(const Database& baseline, const std::string& name,
                           const std::string& other_model) {
  const std::vector<DeviceInfo> devices = baseline.devices();
  return device_model(choose_device(devices, name.empty() && devices.size() > 1 ? other_model : name));
}

std::string changes_text(const std::vector<Change>& changes) {
  TextTable table({{"change"},
                   {"family"},
                   {"shape"},
                   {"before us", Align::right},
                   {"after us", Align::right},
                   {"time", Align::right},
                   {"noise", Align::right},
                   {"vendor's time", Align::right},
                   {"note"}});
  const auto time = [](const Verdict& verdict) {
    return verdict.winner ? fmt::format("{:.2f}", verdict.winner_us) : "";
  };
  const auto percent = [](double ratio) {
    return ratio > 0 ? fmt::format("{:+.1f}%", 100 * (ratio - 1)) : "";
  };
  for (const Change& change : changes) {
    if (change.trend == Trend::level) continue;
    const double vendor_ratio =
        change.before.vendor_us > 0 ? change.after.vendor_us / change.before.vendor_us : 0;
    table.add_row({trend_name(change.trend), variant_text(change.problem), shape_text(change.problem),
                   time(change.before), time(change.after), percent(change.ratio()),
                   fmt::format("{:.1f}%", 100 * change.noise), percent(vendor_ratio), change.note});
  }
  const auto count = [&](Trend trend) { return std::ranges::count(changes, trend, &Change::trend); };
  return fmt::format("{}{} broken, {} slower, {} level, {} faster\n",
                     count(Trend::level) == std::ssize(changes) ? "" : table.text() + '\n',
                     count(Trend::broken), count(Trend::slower), count(Trend::level), count(Trend::faster));
}

std::string changes_json(const DeviceInfo& device, const std::vector<Change>& changes) {
  const auto time = [](const Verdict& verdict) {
    return verdict.winner ? nlohmann::json(verdict.winner_us) : nlohmann::json();
  };
  std::vector<std::string> rows;
  for (const Change& change : changes) {
    nlohmann::json row = problem_json(device, change.problem);
    row.update({{"change", trend_name(change.trend)},
                {"before_us", time(change.before)},
                {"after_us", time(change.after)},
                {"noise", change.noise},
                {"note", change.note}});
    rows.push_back(json_text(row));
  }
  return fmt::format("{{\"problems\": [\n{}\n]}}\n", fmt::join(rows, ",\n"));
}

void print_comparison(const CompareOptions& options) {
  if (!(options.tolerance_percent >= 0)) throw UsageError("--tolerance must be a percentage of 0 or more");
  const Database database(options.database, Access::read);
  const Database baseline(options.baseline.empty() ? options.database : options.baseline, Access::read);
  const DeviceInfo device = choose_device(database.devices(), options.device);
  Selection selection = options.selection(database);
  selection.model = device_model(device);
  Selection earlier = selection;
  earlier.model = baseline_model(baseline, options.baseline_device, selection.model);
  earlier.stale = options.baseline.empty() && earlier.model == selection.model;

  const Outcomes before = read_outcomes(baseline, earlier);
  const Outcomes after = read_outcomes(database, selection);
  const std::vector<Change> changes = compare_outcomes(before, after, options.tolerance_percent / 100);
  if (changes.empty()) {
    throw UsageError("{}", earlier.stale
                               ? "no problem was tuned under an earlier driver, compiler or kernel; "
                                 "name a --baseline or a --baseline-device"
                               : "the two sides have no finished problem in common");
  }
  fmt::print(stderr, "Comparing {} with {}{}. Left out: {} only in the baseline, {} not in it.\n",
             printable(selection.model), earlier.stale ? "its previous run" : printable(earlier.model),
             options.baseline.empty() ? "" : " in " + options.baseline, before.size() - changes.size(),
             after.size() - changes.size());
  fmt::print("{}", options.json ? changes_json(device, changes) : changes_text(changes));
  if (changes.front().regressed()) throw CLI::RuntimeError(1);
}

}  // namespace

void add_db_compare(CLI::App& db) {
  CLI::App& command =
      *db.add_subcommand("compare", "List changes beyond noise; exit 1 if anything regressed");
  const auto options = std::make_shared<CompareOptions>();
  options->add_to(command);
  command
      .add_option("--baseline", options->baseline,
                  "The database to compare with; by default the previous run in --db")
      ->type_name("FILE");
  command.add_option("--baseline-device", options->baseline_device, "The device to compare with")
      ->type_name("NAME");
  command.add_option("--tolerance", options->tolerance_percent, "The least change that counts")
      ->type_name("PERCENT")
      ->capture_default_str();
  command.add_flag("--json", options->json, "Print JSON");
  command.callback([options] { print_comparison(*options); });
}

}  // namespace tilesweep::cli
