#include "bench/bench.h"

#include <cstdlib>

#include "bench/bands.h"
#include "bench/user_bench.h"
#include "cli/command.h"
#include "cli/kernel_option.h"
#include "cli/problem_options.h"
#include "cli/tune_output.h"
#include "report/labels.h"
#include "report/text_table.h"
#include "support/files.h"
#include "sweep/device_choice.h"
#include "sweep/python/python_device.h"

namespace tilesweep::cli {
namespace {

struct BenchOptions {
  WorkloadRequest workload;
  KernelOptions kernel;
  std::string device = "auto";
  std::string configs;
  BenchSettings settings;
  int draws = 14;
  std::uint32_t seed = 1;
  bool json = false;
};

void note_fallback_to_cpu(const DeviceInfo& chosen, const std::string& wanted) {
  if (chosen.id == "cpu" && wanted != "cpu")
    fmt::print(stderr, "No GPU was found, so this runs on the CPU.\n");
}

// The configs of a user's kernel name no kernel.
bool is_users_choice(const nlohmann::json& choice) { return !choice.at("config").contains("kernel"); }

std::string origin_of(const nlohmann::json& choice) {
  const std::filesystem::path file = choice.at("file").get<std::string>();
  if (file.empty()) return is_users_choice(choice) ? "its default" : "cost model";
  return printable(fmt::format("{} {}{}", file.filename().string(), choice.at("key").get<std::string>(),
                               choice.at("tuned").get<bool>() ? "" : " (not tuned)"));
}

// Each other tree gets two columns, as the vendor's library has.
std::string shapes_text(const std::vector<BenchRow>& rows, const std::string& vendor,
                        const std::vector<std::string>& other_tables) {
  std::vector<TextTable::Column> columns{{"family"}, {"MxNxK"}, {"us", Align::right}};
  std::vector<std::string> peers{vendor.empty() ? "vendor" : vendor};
  peers.insert(peers.end(), other_tables.begin(), other_tables.end());
  for (const std::string& peer : peers)
    columns.insert(columns.end(), {{printable(peer) + " us", Align::right}, {"speed-up", Align::right}});
  columns.insert(columns.end(), {{"kernel"}, {"launched from"}});
  TextTable table(columns);
  for (const BenchRow& row : rows) {
    std::vector<std::string> cells{family_text(row.problem), shape_text(row.problem)};
    if (!row.failure.empty()) {
      cells.resize(columns.size(), "-");
      cells.back() = one_line(row.failure);
    } else {
      const auto add_peer = [&](const std::optional<Timing>& peer) {
        cells.push_back(peer ? fmt::format("{:.2f}", peer->us) : "-");
        cells.push_back(peer ? fmt::format("{:.2f}x", peer->us / row.ours.us) : "-");
      };
      cells.push_back(fmt::format("{:.2f}", row.ours.us));
      add_peer(row.vendor);
      std::ranges::for_each(row.others, add_peer);
      const nlohmann::json& config = row.choice.at("config");
      cells.push_back(is_users_choice(row.choice) ? config_summary(config.dump())
                                                  : config.at("kernel").get<std::string>());
      cells.push_back(origin_of(row.choice));
    }
    table.add_row(std::move(cells));
  }
  return table.text();
}

void print_bench_text(const std::vector<BenchRow>& rows, const std::string& vendor,
                      const std::vector<std::string>& other_tables) {
  fmt::print("{}", shapes_text(rows, vendor, other_tables));
  const std::vector<BandSummary> bands = summarize_bands(rows);
  TextTable means({{"against"},
                   {"family"},
                   {"band"},
                   {"shapes", Align::right},
                   {"mean", Align::right},
                   {"worst", Align::right},
                   {"best", Align::right},
                   {"our kernels", Align::right}});
  const auto add_mean = [&means](const std::string& against, const BandSummary& summary, bool with_share) {
    const auto& [problems, mean, worst, best] = summary.speedups;
    means.add_row({printable(against), summary.family, summary.band, std::to_string(problems),
                   fmt::format("{:.3f}x", mean), fmt::format("{:.3f}x", worst), fmt::format("{:.3f}x", best),
                   with_share ? fmt::format("{:.0f}%", 100 * summary.bundled_share) : "-"});
  };
  for (const BandSummary& band : bands) add_mean(vendor, band, true);
  for (std::size_t i = 0; i < other_tables.size(); ++i)
    add_mean(other_tables[i], {"all", "all", summarize_against(rows, i)}, false);
  if (!bands.empty() || !other_tables.empty()) fmt::print("\n{}", means.text());
}

void print_bench_json(const std::vector<BenchRow>& rows, const std::string& vendor,
                      const DeviceInfo& device) {
  nlohmann::json results = nlohmann::json::array();
  for (const BenchRow& row : rows) {
    nlohmann::json result = problem_json(row.problem);
    if (!row.choice.is_null()) result.update(row.choice);
    result.update(row.failure.empty() ? nlohmann::json{{"time_us", row.ours.us}, {"spread", row.ours.spread}}
                                      : nlohmann::json{{"failure", row.failure}});
    if (row.vendor) result.update({{"vendor_us", row.vendor->us}, {"speedup", row.vendor->us / row.ours.us}});
    for (const Timing& other : row.others) result["against_us"].push_back(other.us);
    results.push_back(std::move(result));
  }
  nlohmann::json bands = nlohmann::json::array();
  for (const auto& [family, band, speedups, bundled_share] : summarize_bands(rows)) {
    const auto& [problems, mean, worst, best] = speedups;
    bands.push_back({{"family", family},
                     {"band", band},
                     {"problems", problems},
                     {"mean", mean},
                     {"worst", worst},
                     {"best", best},
                     {"bundled_share", bundled_share}});
  }
  const nlohmann::json report{{"device", device.name},
                              {"driver", device.driver},
                              {"vendor", vendor},
                              {"results", results},
                              {"bands", bands}};
  fmt::print("{}\n", report.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

std::vector<Problem> problems_to_time(KernelWorkload& loaded, const BenchOptions& options) {
  expand_layers(loaded, kMaxExtent);
  const ShapeConstraints* const constraints = loaded.kernels->constraints();
  std::vector<Problem> problems = loaded.workload.problems;
  for (const Problem& layer : loaded.workload.layers) {
    for (const std::int64_t m : draw_sizes(layer, options.draws, options.seed)) {
      if (constraints == nullptr || constraints->takes(with_m(layer, m)))
        problems.push_back(with_m(layer, m));
    }
  }
  return problems;
}

void print_bench(const std::vector<BenchRow>& rows, const std::string& vendor, const DeviceInfo& device,
                 const BenchOptions& options) {
  if (options.json) {
    print_bench_json(rows, vendor, device);
  } else {
    print_bench_text(rows, vendor, options.settings.other_tables);
  }
  const auto failed = std::ranges::count_if(rows, [](const BenchRow& row) { return !row.failure.empty(); });
  if (failed > 0) throw Error("{} of {} problems failed", failed, rows.size());
}

void bench_library(const std::vector<Problem>& problems, const BenchOptions& options) {
  for (const Problem& problem : problems) require_entry_point(family_named(problem.family));
  if (!options.configs.empty()) setenv("TILESWEEP_CONFIG_DIR", options.configs.c_str(), 1);

  const std::unique_ptr<Device> device =
      open_device(choose_one_device(discover_devices(), options.device).id);
  note_fallback_to_cpu(device->info(), options.device);
  fmt::print(stderr, "Timing {} problems on {}.\n", problems.size(), device->info().name);
  Bench bench(*device, options.settings);
  bench.compile_for(problems);
  // Backwards, because the reference for a layer's largest M serves its others.
  std::vector<BenchRow> rows(problems.size());
  for (std::size_t i = rows.size(); i-- > 0;) rows[i] = bench.measure(problems[i]);
  print_bench(rows, vendor_name(device->info()), device->info(), options);
}

void run_bench(BenchOptions options) {
  if (options.workload.empty()) options.workload.suite = options.workload.layers = true;
  const Deadline forever;
  KernelWorkload loaded = load_workload(options.kernel, options.workload, forever);
  report_skipped(loaded.workload);
  const std::vector<Problem> problems = problems_to_time(loaded, options);
  if (!options.kernel.kernel) return bench_library(problems, options);

  if (options.configs.empty()) options.configs = environment("TILESWEEP_CONFIG_DIR").value_or("");
  fmt::print(stderr, "Timing {} problems.\n", problems.size());
  const UserBench bench =
      bench_user_kernel(*loaded.kernels, problems, options.device, options.configs, options.settings);
  note_fallback_to_cpu(bench.device, options.device);
  print_bench(bench.rows, kDefaultPeer, bench.device, options);
}

const Command bench_command([](CLI::App& program) {
  const auto options = std::make_shared<BenchOptions>();
  CLI::App* command = program.add_subcommand(
      "bench", "Time the library's calls beside the vendor's; by default on the suite's layers, at random M");
  add_problem_options(*command, options->workload);
  add_kernel_options(*command, options->kernel, "Time your own kernel, beside its default");
  command->add_option("--device", options->device, "auto, cuda:I, hip:I or cpu")->capture_default_str();
  command->add_option("--configs", options->configs, "Tables to search before the shipped ones")
      ->check(CLI::ExistingDirectory);
  command
      ->add_option("--vendor-algorithms", options->settings.vendor_algorithms,
                   "Compare with the best of the vendor's first N algorithms (default: 1, or 16 for FP8)")
      ->check(CLI::Range(1, 64));
  command->add_option("--seconds", options->settings.seconds, "How long to time each problem")
      ->check(CLI::Range(0.001, 60.0))
      ->capture_default_str();
  command
      ->add_option("--against", options->settings.other_tables,
                   "Also time the configs of these tables, or with an empty folder the cost model's")
      ->check(CLI::ExistingDirectory);
  command->add_option("--draws", options->draws, "How many M to draw for each layer, from 1 to 16,384")
      ->check(CLI::Range(1, 1000))
      ->capture_default_str();
  command->add_option("--seed", options->seed, "Draws other M")->capture_default_str();
  command->add_flag("--sustained", options->settings.sustained,
                    "Run each side on its own for --seconds, so that the power limit sets the clock");
  command->add_flag("--json", options->json, "Print JSON, with each config");
  command->callback([options] { run_bench(*options); });
});

}  // namespace
}  // namespace tilesweep::cli
