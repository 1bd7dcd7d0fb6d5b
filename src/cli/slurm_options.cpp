#include "cli/slurm_options.h"

#include <nlohmann/json.hpp>
#include <set>

#include "report/labels.h"
#include "store/database.h"
#include "support/error.h"
#include "sweep/slurm.h"

namespace tilesweep::cli {
namespace {

// The options that were given, as each task must repeat them.
std::vector<std::string> task_arguments(const CLI::App& tune) {
  const std::set<std::string> left_out{"--slurm", "--sbatch", "--sbatch-merge", "--db", "--json"};
  const std::set<std::string> files{"--shapes", "--model", "--kernel"};
  std::vector<std::string> arguments;
  for (const CLI::Option* option : tune.get_options()) {
    const std::string name = option->get_name();
    if (left_out.contains(name)) continue;
    for (const std::string& value : option->results()) {
      if (files.contains(name) &&
          (value == "-" || value.starts_with("/dev/") || std::filesystem::is_fifo(value))) {
        throw UsageError("with --slurm, {} must be a file that every host can read, not {}", name, value);
      }
      arguments.push_back(name + '=' + value);
    }
  }
  return arguments;
}

}  // namespace

void add_slurm_options(CLI::App& tune) {
  CLI::Option* slurm =
      tune.add_option("--slurm", "Submit N shards as a Slurm job array, and a job that merges them")
          ->type_name("N")
          ->check(CLI::Range(1, 100'000))
          ->excludes("--shard");
  tune.add_option("--sbatch", "An option for sbatch, such as --sbatch=--gres=gpu:1; may be repeated")
      ->type_name("OPTION")
      ->take_all()
      ->needs(slurm);
  tune.add_option("--sbatch-merge", "The same for the merge job alone; it overrides --sbatch")
      ->type_name("OPTION")
      ->take_all()
      ->needs(slurm);
}

bool submit_if_slurm(const CLI::App& tune, const std::filesystem::path& database) {
  if (tune.count("--slurm") == 0) return false;
  const SlurmRequest request{.shards = tune.get_option("--slurm")->as<int>(),
                             .database = database,
                             .tune_arguments = task_arguments(tune),
                             .sbatch_options = tune.get_option("--sbatch")->results(),
                             .merge_options = tune.get_option("--sbatch-merge")->results()};
  // A bad path should fail now, not after hours in the queue.
  { const Database checked(database, Access::maintain); }
  const SlurmJobs jobs = submit_to_slurm(request);
  if (tune.count("--json") > 0) {
    fmt::print("{}\n", json_text({{"array_job", jobs.array_id},
                                  {"merge_job", jobs.merge_id},
                                  {"folder", jobs.folder.string()}}));
  } else {
    fmt::print("Submitted job array {} and merge job {}. Their files are in {}\n", jobs.array_id,
               jobs.merge_id, jobs.folder.string());
  }
  if (jobs.failed) throw Error("a shard or the merge failed: see {}", (jobs.folder / "merge.log").string());
  return true;
}

}  // namespace tilesweep::cli
