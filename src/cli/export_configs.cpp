#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <memory>

#include "cli/bounds_option.h"
#include "cli/command.h"
#include "cli/db_options.h"
#include "export/export.h"
#include "report/text_table.h"
#include "store/database.h"
#include "support/error.h"

namespace tilesweep::cli {
namespace {

struct ExportOptions {
  std::string database;
  std::string out;
  std::string layout;
  std::string library;
  std::vector<std::string> set;
  ExportRequest request;
};

void print_planned_file(const PlannedFile& planned) {
  fmt::print("{} {}\n", planned.action == PlannedFile::Action::create ? "created" : "updated",
             printable(planned.file));
  for (const RangeChange& change : planned.changes) {
    const std::string before = config_summary(change.before);
    fmt::print("  {}: {} -> {}\n", change.range.text(), before.empty() ? "none" : before,
               config_summary(change.after));
  }
  std::vector<std::string> ranges;
  ranges.reserve(planned.estimated.size());
  for (const Bucket& range : planned.estimated) ranges.push_back(range.text());
  if (!ranges.empty()) fmt::print("  estimated, not measured: {}\n", fmt::join(ranges, ", "));
}

void run_export(ExportOptions& options) {
  ExportRequest& request = options.request;
  if (options.out.empty()) throw UsageError("--out must name a folder");
  request.root = options.out;
  request.library = find_library(options.library);
  request.nearest_layout = find_library(options.layout);
  if (!options.layout.empty() && !request.nearest_layout)
    request.layout = options.layout == "flat" ? Layout::flat : Layout::nested;
  std::vector<ProblemKey::Field> fields(options.set.size());
  std::ranges::transform(options.set, fields.begin(), ProblemKey::Field::parse);
  request.choice = ProblemKey(std::move(fields));
  const ExportPlan plan = export_tables(Database(options.database, Access::read), request);
  for (const std::string& warning : plan.warnings)
    fmt::print(stderr, "tilesweep: warning: {}\n", printable(warning));
  if (plan.files.empty())
    throw Error("{} has no current results to export: run tilesweep tune", options.database);

  std::map<PlannedFile::Action, int> counts;
  for (const PlannedFile& planned : plan.files) {
    ++counts[planned.action];
    if (planned.action != PlannedFile::Action::keep) print_planned_file(planned);
  }
  fmt::print("{}: {} created, {} updated, {} unchanged\n", options.out, counts[PlannedFile::Action::create],
             counts[PlannedFile::Action::update], counts[PlannedFile::Action::keep]);
  for (const std::string& note : plan.notes) fmt::print("{}\n", printable(note));
}

const Command kExportCommand([](CLI::App& program) {
  const auto options = std::make_shared<ExportOptions>();
  CLI::App& command =
      *program.add_subcommand("export-configs", "Write the best configs in a database as tables");
  add_database_option(command, options->database, "The database that tune wrote");
  command.add_option("--out", options->out, "The root of the tree, which may hold earlier tables")
      ->type_name("DIR")
      ->required();
  command
      .add_option("--layout", options->layout,
                  "Default: vllm for vLLM's kernels; for others the one that the tree has, else flat")
      ->check(CLI::IsMember({"flat", "nested", "vllm", "sglang"}));
  command.add_option("--library", options->library, "Whose kernels to export, if the database has several's")
      ->check(CLI::IsMember({"tilesweep", "vllm", "aiter"}));
  add_bounds_option(
      command, options->request.bounds,
      "Where buckets end: 16,128,1024, or standard (default: where tune found that they should)");
  command.add_flag("--bundled-only", options->request.bundled_only, "Write no config that needs cuBLASLt");
  command.add_option("--device", options->request.device, "Export only this device, by name or model")
      ->type_name("NAME");
  const auto nearest_option = [&](const char* name, auto& value, const char* form, const char* help) {
    command.add_option(name, value, help)->type_name(form)->group("The layouts vllm and sglang");
  };
  nearest_option("--device-name", options->request.device_name, "NAME",
                 "The GPU's name in the files' names (default: the driver's)");
  nearest_option("--triton-version", options->request.triton_version, "X.Y.Z",
                 "For SGLang's folder (default: 3.6.0)");
  nearest_option("--set", options->set, "NAME=VALUE", "Chooses among problems whose files have one name");
  command.callback([options] { run_export(*options); });
});

}  // namespace
}  // namespace tilesweep::cli
