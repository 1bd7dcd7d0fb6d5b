#include "sweep/slurm.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "problem/text.h"
#include "support/error.h"
#include "support/files.h"
#include "support/hash.h"
#include "support/process.h"

namespace tilesweep {
namespace {

// A task starts from a copy of what is known, and writes a file that no other host touches.
constexpr std::string_view kTaskScript = R"(
shard=$folder/shard-$SLURM_ARRAY_TASK_ID
rm -f "$shard.done"
if [ -s "$database" ]; then "$tilesweep" db merge --db "$shard.db" "$database" || exit; fi
"$tilesweep" tune "$@" --db "$shard.db" --shard "$SLURM_ARRAY_TASK_ID/$shards" || exit
touch "$shard.done"
)";

// One merge a shard, so that a damaged file does not hold back the others.
constexpr std::string_view kMergeScript = R"(
status=0
for index in $(seq 0 $((shards - 1))); do
  shard=$folder/shard-$index
  if [ ! -e "$shard.done" ]; then
    printf 'shard %s/%s failed: see %s\n' "$index" "$shards" "$shard.log" >&2
    status=1
  fi
  if [ -e "$shard.db" ] && ! "$tilesweep" db merge --db "$database" "$shard.db"; then
    printf 'shard %s/%s could not be merged\n' "$index" "$shards" >&2
    status=1
  fi
done
exit $status
)";

std::string with_replaced(std::string_view text, std::string_view letter, std::string_view replacement) {
  return fmt::to_string(fmt::join(split_at(text, letter), replacement));
}

std::string shell_word(std::string_view text) { return "'" + with_replaced(text, "'", R"('\'')") + "'"; }

struct Submission {
  std::string id;
  bool failed = false;
};

// Later options win, so the lists go from defaults to what must hold.
Submission sbatch(const std::vector<std::vector<std::string>>& option_lists,
                  const std::filesystem::path& script) {
  std::vector<std::string> command{"sbatch", "--parsable"};
  for (const auto& options : option_lists) command.insert(command.end(), options.begin(), options.end());
  command.push_back(script);
  const ProcessResult result = run_process(command);
  // It prints "ID" or "ID;CLUSTER". With --wait, its exit status is the job's.
  const std::string id = result.output.substr(0, result.output.find_first_not_of("0123456789"));
  if (id.empty()) {
    throw Error("sbatch submitted no job for {}: {}", script.filename().string(),
                with_replaced(trim_blanks(result.errors), "\n", "; "));
  }
  fmt::print(stderr, "{}", result.errors);
  return {id, !result.status.ok()};
}

void check_slurm_request(const SlurmRequest& request, const std::filesystem::path& database) {
  for (const auto* options : {&request.sbatch_options, &request.merge_options}) {
    for (const std::string& option : *options) {
      if (option.starts_with("--array") || option.starts_with("-a")) {
        throw UsageError("--slurm sets sbatch's --array itself");
      }
    }
  }
  if (database.string().find('\\') != std::string::npos) {
    throw UsageError("Slurm cannot write logs to a path with a backslash: {}", database.string());
  }
}

}  // namespace

SlurmJobs submit_to_slurm(const SlurmRequest& request) {
  namespace fs = std::filesystem;
  const fs::path database = fs::absolute(request.database);
  check_slurm_request(request, database);

  std::string settings = fmt::format("cd {} || exit\nshards={}\nset --",
                                     shell_word(fs::current_path().string()), request.shards);
  for (const std::string& argument : request.tune_arguments) settings += ' ' + shell_word(argument);
  const fs::path folder = fs::path(database.string() + ".slurm") / content_hash(settings).substr(0, 8);
  const std::string preamble =
      fmt::format("#!/bin/sh\ntilesweep={}\ndatabase={}\nfolder={}\n{}\n",
                  shell_word(fs::read_symlink("/proc/self/exe").string()), shell_word(database.string()),
                  shell_word(folder.string()), settings);
  write_file_atomically(folder / "task.sh", preamble + std::string(kTaskScript));
  write_file_atomically(folder / "merge.sh", preamble + std::string(kMergeScript));
  // A task that is cancelled before it starts must not pass for done.
  for (int shard = 0; shard < request.shards; ++shard)
    fs::remove(folder / fmt::format("shard-{}.done", shard));

  const std::string output = "--output=" + with_replaced(folder.string(), "%", "%%");
  const Submission array =
      sbatch({{"--job-name=tilesweep", "--requeue", "--open-mode=append", output + "/shard-%a.log"},
              request.sbatch_options,
              {fmt::format("--array=0-{}", request.shards - 1)}},
             folder / "task.sh");
  try {
    const Submission merge = sbatch({{"--job-name=tilesweep-merge", output + "/merge.log"},
                                     request.sbatch_options,
                                     request.merge_options,
                                     {"--dependency=afterany:" + array.id}},
                                    folder / "merge.sh");
    return {array.id, merge.id, folder, array.failed || merge.failed};
  } catch (const Error& error) {
    throw Error("{}. The shards run as job {}; merge them afterwards with: sh {}", error.what(), array.id,
                shell_word((folder / "merge.sh").string()));
  }
}

}  // namespace tilesweep
