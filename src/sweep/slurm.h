// A sweep as a Slurm job array of shards, and a job that merges them afterwards.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace tilesweep {

struct SlurmRequest {
  int shards = 0;
  std::filesystem::path database;
  std::vector<std::string> tune_arguments;  // Without --db and --shard.
  std::vector<std::string> sbatch_options;  // For both jobs.
  std::vector<std::string> merge_options;   // For the merge job, after those.
};

struct SlurmJobs {
  std::string array_id;
  std::string merge_id;
  std::filesystem::path folder;  // The shards' databases, the scripts and the logs.
  bool failed = false;           // Known only if the options made sbatch wait.
};

// The same request uses the same folder, so submitting it again resumes. Throws Error if sbatch refuses.
SlurmJobs submit_to_slurm(const SlurmRequest& request);

}  // namespace tilesweep
