#include <fstream>
#include <nlohmann/json.hpp>

#include "cli/command.h"
#include "cli/db_options.h"
#include "problem/text.h"
#include "report/html_report.h"
#include "support/error.h"
#include "support/files.h"

namespace tilesweep::cli {
namespace {

// A slip of the hand must not cost a database, a table or a list of shapes.
bool may_replace(const std::filesystem::path& file) {
  std::string start(64, '\0');
  start.resize(std::ifstream(file, std::ios::binary).read(start.data(), std::ssize(start)).gcount());
  if (start.starts_with("SQLite format 3")) return false;
  const std::string ending = lower_case(file.extension().string());
  return ending == ".html" || ending == ".htm" || std::filesystem::is_empty(file) ||
         lower_case(start).starts_with("<!doctype html");
}

void write_report(const ReadOptions& options, const std::filesystem::path& out) {
  std::error_code missing;
  if (std::filesystem::equivalent(out, options.database, missing))
    throw UsageError("--out names the database itself");
  // The page is published by rename, which would replace a device such as /dev/stdout.
  const auto existing = std::filesystem::status(out, missing);
  if (!out.has_filename() || (exists(existing) && !is_regular_file(existing))) {
    throw UsageError("--out must name a file, not '{}'", out.string());
  }
  if (exists(existing) && !may_replace(out)) {
    throw UsageError("--out names {}, which is not an HTML page: choose another name, or remove it",
                     out.string());
  }
  const Database database(options.database, Access::read);
  const Selection selection = options.selection(database);
  const nlohmann::json sections = report_sections(database, selection);
  mention_stale(database, selection);
  if (sections.empty()) throw Error("{} has no such results", options.database);
  write_file_atomically(out, report_html(sections));
  remove_drafts_of(out);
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
