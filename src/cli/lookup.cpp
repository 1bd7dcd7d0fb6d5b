#include <fmt/format.h>

#include <memory>

#include "cli/command.h"
#include "configs/explain.h"
#include "export/kernel_rules.h"
#include "problem/problem.h"
#include "support/error.h"

namespace tilesweep::cli {
namespace {

struct LookupOptions {
  std::string configs;
  TableQuery query;
  bool json = false;
};

// A table that we wrote is refused as the library would refuse it. Any other gets its own loader's answer.
void report_table_faults(const TableChoice& choice) {
  const Table& table = *choice.table;
  std::vector<Finding> findings = table.faults();
  for (Finding& finding : check_bundled_kernels(table, choice.set).value_or(std::vector<Finding>())) {
    if (finding.key == choice.key.text() || finding.key == kMetaKey) findings.push_back(std::move(finding));
  }
  for (const Finding& finding : findings) {
    if (table.written_by_tilesweep() && finding.severity == Severity::error)
      throw Error("{}", finding.text());
  }
  for (const Finding& finding : findings) fmt::print(stderr, "tilesweep: warning: {}\n", finding.text());
}

void run_lookup(const LookupOptions& options) {
  const TableQuery& query = options.query;
  const auto choice = ConfigTree(options.configs, OnFault::proceed).lookup(query);
  if (!choice) {
    throw Error("{} has no default file for {} on {}, such as {}", options.configs, query.family, query.arch,
                TableSet{Layout::flat, query.arch, {}, query.family}.file());
  }
  report_table_faults(*choice);
  if (!options.json) return fmt::print("{}", explain_choice(query, *choice));
  const nlohmann::ordered_json answer{{"file", choice->file},
                                      {"key", choice->key.text()},
                                      {"tuned", choice->tuned},
                                      {"estimated", choice->estimated},
                                      {"config", choice->config()}};
  fmt::print("{}\n", answer.dump(2));
}

const Command kLookupCommand([](CLI::App& program) {
  const auto options = std::make_shared<LookupOptions>();
  TableQuery& query = options->query;
  const CLI::Range extent(std::int64_t{1}, kMaxExtent);
  CLI::App& command =
      *program.add_subcommand("lookup", "Show which config a shape gets from the tables, and why");
  command.add_option("--configs", options->configs, "The root of the tree")
      ->required()
      ->check(CLI::ExistingDirectory);
  command.add_option("--arch", query.arch, "Such as sm90, gfx942 or cpu")->required();
  command.add_option("--family", query.family, "The family, as the file names spell it")->required();
  command.add_option("--m", query.m, "Rows; in a grouped family, the mean rows a group")
      ->required()
      ->check(CLI::Range(std::int64_t{0}, kMaxExtent));
  CLI::Option* n = command.add_option("--n", query.n, "Columns of the output")->check(extent);
  CLI::Option* k = command.add_option("--k", query.k, "The length of each sum")->check(extent)->needs(n);
  n->needs(k);
  command.add_option("--b", query.b, "The batch or group count")->check(extent);
  command.add_option("--backend", query.backend, "Search this back end's folders, such as gluon's");
  command.add_option("--suffix", query.suffix, "A fused family's file suffix, such as N8=512-N16=256-K=7168")
      ->excludes(n);
  command.add_flag("--json", options->json, "Print JSON");
  command.callback([options] { run_lookup(*options); });
});

}  // namespace
}  // namespace tilesweep::cli
