#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "cli/db_options.h"
#include "report/interchange.h"
#include "report/labels.h"
#include "report/text_table.h"
#include "support/error.h"

namespace tilesweep::cli {
namespace {

void add_db_merge(CLI::App& db) {
  CLI::App& command = *db.add_subcommand("merge", "Add other databases to one, all or nothing");
  const auto target = std::make_shared<std::string>();
  add_database_option(command, *target, "The database to merge into; it is created if need be");
  const CLI::Option* from =
      command.add_option("FROM", "The databases to read")->expected(1, -1)->allow_extra_args()->required();
  command.callback([target, from] {
    const std::vector<std::filesystem::path> sources(from->results().begin(), from->results().end());
    // Opening the target creates or migrates it, which a bad source must not cause.
    for (const auto& source : sources) Database(source, Access::read).check_integrity();
    Database(*target, Access::maintain).merge(sources);
    fmt::print(stderr, "Merged {} into {}\n",
               sources.size() == 1 ? sources[0].string() : fmt::format("{} databases", sources.size()),
               *target);
  });
}

void print_db_summary(const Database& database, bool as_json) {
  TextTable table({{"device"},
                   {"model"},
                   {"family"},
                   {"kernel"},
                   {"driver"},
                   {"compiler"},
                   {"last tuned"},
                   {"problems", Align::right},
                   {"stale", Align::right},
                   {"unfinished", Align::right},
                   {"measurements", Align::right},
                   {"failed", Align::right}});
  auto runs = nlohmann::json::array();
  for (const Run& run : database.runs()) {
    const DeviceInfo& device = run.provenance.device;
    const Tally tally = database.tally(run);
    const std::int64_t stale = run.problems - run.current_problems;
    table.add_row({device.name, device_model(device), run.family,
                   kernel_hash_text(run.provenance.kernel_hash), device.driver, compiler_text(device),
                   time_text(run.used_at), fmt::to_string(run.problems), fmt::to_string(stale),
                   fmt::to_string(tally.unfinished_problems), fmt::to_string(tally.measurements),
                   fmt::to_string(tally.failures)});
    runs.push_back({{"device", device.name},
                    {"model", device_model(device)},
                    {"family", run.family},
                    {"kernel_hash", run.provenance.kernel_hash},
                    {"driver", device.driver},
                    {"compiler", device.compiler},
                    {"last_tuned", time_text(run.used_at)},
                    {"problems", run.problems},
                    {"stale", stale},
                    {"unfinished", tally.unfinished_problems},
                    {"measurements", tally.measurements},
                    {"failed", tally.failures}});
  }
  fmt::print("{}", as_json ? json_text({{"runs", runs}}, 2) + '\n' : table.text());
}

void add_db_summary(CLI::App& db) {
  CLI::App& command =
      *db.add_subcommand("summary", "List what is stored for each device, family and version");
  const auto path = std::make_shared<std::string>();
  add_database_option(command, *path);
  const CLI::Option* json = command.add_flag("--json")->description("Print JSON");
  command.callback([path, json] { print_db_summary(Database(*path, Access::read), json->count() > 0); });
}

void add_db_export(CLI::App& db) {
  CLI::App& command = *db.add_subcommand("export", "Print the current measurements as CSV or T4 results");
  const auto options = std::make_shared<ReadOptions>();
  options->add_to(command);
  const auto format = std::make_shared<std::string>("csv");
  command.add_option("--format", *format, "The format")
      ->check(CLI::IsMember({"csv", "t4"}))
      ->capture_default_str();
  command.callback([options, format] {
    const Database database(options->database, Access::read);
    const Selection selection = options->selection(database);
    const std::int64_t problems = (*format == "csv" ? write_csv : write_t4)(database, selection, stdout);
    mention_stale(database, selection);
    if (problems == 0) throw Error("{} has no such results", options->database);
    if (*format == "t4" && problems > 1) {
      fmt::print(stderr, "These are {} problems, but most readers of T4 expect one: --shape picks it.\n",
                 problems);
    }
  });
}

void add_db_prune(CLI::App& db) {
  CLI::App& command = *db.add_subcommand("prune", "Delete the stale results and shrink the file");
  const auto path = std::make_shared<std::string>();
  add_database_option(command, *path);
  const CLI::Option* dry_run = command.add_flag("--dry-run")->description("Only count them");
  command.callback([path, dry_run] {
    std::int64_t stale = 0;
    for (const Run& run : Database(*path, Access::read).runs()) stale += run.problems - run.current_problems;
    if (!*dry_run) stale = Database(*path, Access::maintain).prune();
    fmt::print("Stale searches {}: {}\n", *dry_run ? "to delete" : "deleted", stale);
  });
}

const Command db_command([](CLI::App& program) {
  CLI::App& db = *program.add_subcommand("db", "Merge, inspect, compare, export and prune databases");
  db.require_subcommand(1);
  for (const auto add :
       {add_db_merge, add_db_summary, add_db_best, add_db_compare, add_db_export, add_db_prune}) {
    add(db);
  }
});

}  // namespace
}  // namespace tilesweep::cli
