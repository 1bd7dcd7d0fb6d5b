#include <fmt/format.h>

#include <memory>

#include "cli/command.h"
#include "cli/lookup_library.h"
#include "cli/lookup_nearest.h"
#include "configs/explain.h"
#include "export/kernel_rules.h"
#include "families/family.h"
#include "runtime/selector.h"
#include "support/files.h"

namespace tilesweep::cli {
namespace {

// A table that we wrote is refused as the library would refuse it. Any other gets its own loader's answer.
void report_table_faults(const TableChoice& choice) {
  const Table& table = *choice.table;
  std::vector<Finding> findings = table.faults();
  for (Finding& finding :
       check_bundled_kernels(table, {.set = choice.set}).value_or(std::vector<Finding>())) {
    if (finding.key == choice.key.text() || finding.key == kMetaKey) findings.push_back(std::move(finding));
  }
  for (const Finding& finding : findings) {
    if (table.written_by_tilesweep() && finding.severity == Severity::error)
      throw Error("{}", finding.text());
  }
  for (const Finding& finding : findings) fmt::print(stderr, "tilesweep: warning: {}\n", finding.text());
}

// Other queries, such as those into AITER's trees, are answered from the one tree alone.
bool is_librarys_call(const LookupOptions& options, const TableQuery& query,
                      const std::optional<TableChoice>& choice) {
  if (find_family(query.family) == nullptr || query.n == 0 || !query.backend.empty()) return false;
  if (choice) return choice->table->written_by_tilesweep();
  if (options.configs.empty()) return true;
  // The tree lacks this family, so its other families say whose it is.
  const ConfigTree tree(tree_root(options.configs), OnFault::proceed);
  return std::ranges::any_of(bundled_families(), [&](const Family& family) {
    const auto other = tree.lookup({.arch = query.arch, .family = family.name, .m = 1});
    return other && other->table->written_by_tilesweep();
  });
}

// The query, with what --set and a --k with no --n say of the file's name.
TableQuery completed_query(const LookupOptions& options) {
  TableQuery query = options.query;
  const Family* const family = find_family(query.family);
  const bool lacks_n = query.k != 0 && query.n == 0;
  if (lacks_n && (family == nullptr || family->operation->fields().has(kFieldN)))
    throw UsageError("--k requires --n");
  if (options.set.empty() && !lacks_n) return query;
  if (query.k == 0) throw UsageError("--set needs --k");

  Problem problem{query.family};
  if (family != nullptr) {
    problem = bundled_problem(options);
  } else {
    // Only the tree knows this family, so any field may be one of its.
    std::vector<ProblemKey::Field> fields{{kFieldN, std::to_string(query.n)},
                                          {kFieldK, std::to_string(query.k)}};
    std::ranges::transform(options.set, std::back_inserter(fields), ProblemKey::Field::parse);
    problem.key = ProblemKey(std::move(fields));
  }
  const TableQuery named = TableQuery::of(problem, query.arch);
  if (query.b == 0) query.b = named.b;
  query.other_fields = named.other_fields;
  query.n = named.n;
  return query;
}

void run_lookup(LookupOptions options) {
  const auto [library, bare] = FamilyName::parse(options.query.family);
  const bool names_file = !options.configs.empty() && !std::filesystem::is_directory(options.configs);
  if (options.configs.empty()) options.configs = environment("TILESWEEP_CONFIG_DIR").value_or("");
  if (takes_nearest_m(library) || names_file) return print_nearest_choice(options);
  if (!options.device_name.empty() || !options.triton_version.empty())
    throw UsageError("--device-name and --triton-version are for the vllm: and sglang: families");
  if (options.query.n != 0 && options.query.k == 0) throw UsageError("--n requires --k");
  if (options.query.arch.empty()) options.query.arch = arch_of_device(options);
  TableQuery query = completed_query(options).as_asked_by(library);
  query.family = bare;
  std::optional<TableChoice> choice;
  if (!options.configs.empty())
    choice = ConfigTree(tree_root(options.configs), OnFault::proceed).lookup(query);
  if (choice && library == Library::aiter) check_table_is_for(library, *choice->table, choice->set);
  if (choice) report_table_faults(*choice);
  if (is_librarys_call(options, query, choice)) return print_librarys_choice(options, query, choice);
  if (options.configs.empty()) throw UsageError("give --configs, or else a bundled family with --n and --k");
  if (!choice) {
    throw Error("{} has no default file for {} on {}, such as {}", options.configs, query.family, query.arch,
                TableSet{Layout::flat, query.arch, {}, query.family}.file());
  }
  if (find_family(query.family) != nullptr && query.n == 0 && choice->table->written_by_tilesweep())
    fmt::print(stderr,
               "tilesweep: this is only what the file holds; --n and --k show what the library launches\n");
  if (!options.json) return fmt::print("{}", explain_choice(query, *choice, choice->file));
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
  query.family = default_family().name;
  const CLI::Range extent(std::int64_t{1}, kMaxExtent);
  CLI::App& command = *program.add_subcommand("lookup", "Show which config a shape gets, and why");
  command
      .add_option("--configs", options->configs,
                  "The root of the tree, or one of vLLM's or SGLang's files (default: TILESWEEP_CONFIG_DIR)")
      ->check(CLI::ExistingPath);
  command.add_option("--arch", query.arch, "Such as sm90, gfx942 or cpu (default: the device's)");
  command.add_option("--device", options->device, "auto, cuda:I, hip:I or cpu")->capture_default_str();
  command
      .add_option("--family", query.family,
                  "As the file names spell it, or such as aiter:GEMM-A8W8 or vllm:fused_moe")
      ->capture_default_str();
  command.add_option("--m", query.m, "Rows; in a grouped family, the mean rows a group")
      ->required()
      ->check(CLI::Range(std::int64_t{0}, kMaxExtent));
  CLI::Option* n = command.add_option("--n", query.n, "Columns of the output")->check(extent);
  CLI::Option* k = command.add_option("--k", query.k, "Columns of the input")->check(extent);
  command.add_option("--b", query.b, "The batch or group count")->check(extent);
  command.add_option("--dtype", options->dtype,
                     "bf16, fp16 or fp32: the type that is not 8-bit (default: bf16)");
  command.add_flag("--bias", options->bias, "The call adds a bias");
  command.add_option("--set", options->set, "A field of the problem's key")->type_name("NAME=VALUE");
  command.add_option("--backend", query.backend, "Search this back end's folders, such as gluon's");
  command.add_option("--suffix", query.suffix, "A fused family's file suffix, such as N8=512-N16=256-K=7168")
      ->excludes(n, k);
  command.add_option("--device-name", options->device_name,
                     "The GPU, in vLLM's and SGLang's file names (default: the device's)");
  command.add_option("--triton-version", options->triton_version,
                     "The one that SGLang runs with (default: the newest that has the file)");
  command.add_flag("--json", options->json, "Print JSON");
  command.callback([options] { run_lookup(*options); });
});

}  // namespace
}  // namespace tilesweep::cli
