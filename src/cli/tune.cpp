#include <algorithm>
#include <charconv>
#include <cmath>
#include <csignal>

#include "cli/bounds_option.h"
#include "cli/command.h"
#include "cli/db_options.h"
#include "cli/kernel_option.h"
#include "cli/problem_options.h"
#include "cli/progress_display.h"
#include "cli/slurm_options.h"
#include "cli/tune_output.h"
#include "sweep/shard.h"

namespace tilesweep::cli {
namespace {

struct TuneOptions {
  WorkloadRequest workload;
  TuneRequest request;
  std::string database;
  KernelOptions kernel;
  std::optional<std::string> budget;
  std::optional<std::string> timeout;
  std::optional<std::string> shard;
  bool dry_run = false;
  bool json = false;
};

std::optional<double> parse_duration(std::string_view option, const std::optional<std::string>& text) {
  if (!text) return std::nullopt;
  static const std::map<std::string_view, double> kUnits{{"", 1},   {"ms", 1e-3}, {"s", 1},
                                                         {"m", 60}, {"min", 60},  {"h", 3600}};
  double number = 0;
  const char* const end = text->data() + text->size();
  const auto unit = kUnits.find({std::from_chars(text->data(), end, number).ptr, end});
  if (unit == kUnits.end() || !std::isfinite(number) || number <= 0) {
    throw UsageError("{} must be a positive time such as 500ms, 60s, 10m or 2h, not '{}'", option, *text);
  }
  return number * unit->second;
}

std::pair<std::size_t, std::size_t> parse_shard(const std::string& text) {
  std::size_t index = 0;
  std::size_t count = 0;
  const char* const end = text.data() + text.size();
  const auto [slash, error] = std::from_chars(text.data(), end, index);
  if (error != std::errc() || *slash != '/' || std::from_chars(slash + 1, end, count).ptr != end ||
      index >= count) {
    throw UsageError("--shard must be I/N with I from 0 to N - 1, not '{}'", text);
  }
  return {index, count};
}

// While it lives, Ctrl-C and SIGTERM end the run in good order. A second signal ends it at once.
class SignalsCancel {
 public:
  explicit SignalsCancel(Deadline& deadline) {
    deadline_ = &deadline;
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, &on_signal);
  }
  SignalsCancel(const SignalsCancel&) = delete;
  SignalsCancel& operator=(const SignalsCancel&) = delete;
  ~SignalsCancel() {
    for (const int number : {SIGINT, SIGTERM}) std::signal(number, SIG_DFL);
  }

  static int received() { return received_; }

 private:
  static void on_signal(int number) {
    std::signal(number, SIG_DFL);
    received_ = number;
    deadline_->cancel();
  }

  static inline Deadline* deadline_ = nullptr;
  static inline std::atomic<int> received_ = 0;
};

void tune_and_print(const TuneRequest& request, Deadline& deadline, bool json) {
  const SignalsCancel signals(deadline);
  Progress progress;
  ProgressDisplay display(progress, deadline);
  const TuneReport report = tune(
      request, deadline, [&](const std::string& text) { display.message(text); }, progress);
  display.stop();
  const auto any = [&](auto condition) { return std::ranges::any_of(report.outcomes, condition); };
  if (report.stopped ||
      any([](const Outcome& o) { return o.verdict && o.verdict->effort == Effort::cut_short; })) {
    display.message(fmt::format("{}; what was measured is stored, and the same command goes on from there",
                                SignalsCancel::received() != 0 ? "interrupted" : "the budget ran out"));
  }
  print_tune_report(report, request.workload, deadline.elapsed(), json);
  // A shell stops its script only if the signal is what ended the program.
  if (SignalsCancel::received() != 0) std::raise(SignalsCancel::received());
  const bool failed =
      report.failed_points > 0 || any([](const Outcome& o) { return o.state == Outcome::State::failed; });
  if (failed || (report.stopped && !any([](const Outcome& o) { return o.best.has_value(); }))) {
    throw CLI::RuntimeError(1);
  }
}

void run_tune(const CLI::App& command, const TuneOptions& options) {
  // Reading a long list of shapes counts too.
  Deadline deadline(parse_duration("--budget", options.budget).value_or(kForever));
  TuneRequest request = options.request;
  request.database = options.database;
  request.timeout = parse_duration("--timeout", options.timeout);
  if (options.workload.empty())
    throw UsageError("name what to tune with --shape, --nk, --shapes, --model or --suite");
  KernelWorkload loaded = load_workload(options.kernel, options.workload, deadline);
  if (request.buckets.bounds.empty()) expand_layers(loaded, request.buckets.max_m);
  request.kernels = std::move(loaded.kernels);
  request.workload = std::move(loaded.workload);
  report_skipped(request.workload);
  if (options.shard) {
    const auto [index, count] = parse_shard(*options.shard);
    request.workload = shard_of(std::move(request.workload), index, count);
  }
  if (options.dry_run) {
    print_dry_run(searched_problems(request.workload, request.buckets), request.workload, options.json);
  } else if (!submit_if_slurm(command, request.database)) {
    tune_and_print(request, deadline, options.json);
  }
}

const Command tune_command([](CLI::App& program) {
  const auto options = std::make_shared<TuneOptions>();
  TuneRequest& request = options->request;
  CLI::App* command =
      program.add_subcommand("tune", "Find the fastest correct config for each shape, and store it");
  add_problem_options(*command, options->workload);
  add_kernel_options(*command, options->kernel,
                     "Tune your own kernel: a manifest, a Python file, or a target such as vllm:fused_moe");
  command->add_option("--device", request.device, "auto, all, or cuda:I, hip:I or cpu with commas between")
      ->capture_default_str();
  add_database_option(*command, options->database);
  add_bounds_option(
      *command, request.buckets.bounds,
      "Where a layer's buckets end: 16,128,1024, or standard (default: where its winner changes)");
  command->add_option("--max-m", request.buckets.max_m, "Cover layers only up to this many rows")
      ->type_name("M")
      ->check(CLI::Range(std::int64_t{1}, kMaxExtent));
  command->add_option("--budget", options->budget, "Stop after this long, and keep the best so far")
      ->type_name("TIME");
  command
      ->add_option("--timeout", options->timeout,
                   "The limit on one launch (default: 5s, more for huge shapes)")
      ->type_name("TIME");
  command->add_flag("--exhaustive", request.exhaustive, "Measure every candidate");
  command->add_option("--shard", options->shard, "Do part I of N, counting from 0")->type_name("I/N");
  command->add_flag("--dry-run", options->dry_run, "List the problems and stop");
  command->add_flag("--json", options->json, "Print JSON");
  add_slurm_options(*command);
  command->callback([command, options] { run_tune(*command, *options); });
});

}  // namespace
}  // namespace tilesweep::cli
