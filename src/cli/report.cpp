#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "cli/db_options.h"
#include "report/html_report.h"
#include "support/error.h"
#include "support/files.h"

namespace tilesweep::cli {
namespace {

void write_report(const ReadOptions& options, const std::filesystem::path& out) {
  std::error_code missing;
  if (std::filesystem::equivalent(out, options.database, missing))
    throw UsageError("--out names the database itself");
  // The page is published by rename, which would replace a device such as /dev/stdout.
  const auto existing = std::filesystem::status(out, missing);
  if (!out.has_filename() || (exists(existing) && !is_regular_file(existing))) {
    throw UsageError("--out must name a file, not '{}'", out.string());
  }
  const Database database(options.database, Access::read);
  const Selection selection = options.selection(database);
  const nlohmann::json sections = report_sections(database, selection);
  mention_stale(database, selection);
  if (sections.empty()) throw Error("{} has no such results", options.database);
  write_file_atomically(out, report_html(sections));
  fmt::print(stderr, "Wrote {}\n", out.string());
}

const Command report_command([](CLI::App& program) {
  CLI::App& command = *program.add_subcommand("report", "Write a database's results as one HTML page");
  const auto options = std::make_shared<ReadOptions>();
  options->add_to(command);
  const CLI::Option* out =
      command.add_option("--out", "The page to write")->type_name("FILE.html")->required();
  command.callback([options, out] { write_report(*options, out->as<std::string>()); });
});

}  // namespace
}  // namespace tilesweep::cli
