#include "cli/problem_options.h"

#include <fmt/format.h>

#include <map>
#include <nlohmann/json.hpp>

namespace tilesweep::cli {

void add_problem_options(CLI::App& command, WorkloadRequest& request) {
  const auto option = [&](const char* name, auto& value, const char* form, const char* help) {
    return command.add_option(name, value, help)->type_name(form)->group("Problems");
  };
  option("--family", request.family, "F", "The family (default: what each file says, else GEMM-A16W16)");
  option("--dtype", request.dtype, "T", "bf16, fp16 or fp32: the type that is not 8-bit (default: bf16)");
  command.add_flag("--bias", request.bias, "Add a bias, unless a file says otherwise")->group("Problems");
  option("--groups", request.groups, "G", "The groups of a grouped family; M is then the mean rows a group");
  option("--shape", request.shape, "MxNxK", "One exact shape (MxK for QUANT_ROWWISE)");
  option("--nk", request.nk, "NxK", "A layer, at every M or at those of --m");
  option("--shapes", request.shapes, "FILE", "A CSV list, TunableOp file, hipBLASLt log or miss log");
  option("--model", request.model, "FILE", "A Hugging Face config.json: each of its layers, as with --nk");
  option("--tp", request.tp, "T", "The tensor-parallel size for --model (default: 1)");
  option("--m", request.m, "LIST", "The M for --nk, --model and --suite, such as 1,16,128")->delimiter(',');
  command.add_flag("--suite", request.suite, "The shapes of the benchmark suite")->group("Problems");
}

void report_skipped(const Workload& workload) {
  for (const std::string& note : workload.notes) fmt::print(stderr, "tilesweep: {}\n", note);
  std::map<std::pair<std::string_view, std::string_view>, int> counts;
  for (const SkippedShape& shape : workload.skipped) ++counts[{shape.source, shape.reason}];
  for (const auto& [cause, count] : counts) {
    fmt::print(stderr, "tilesweep: {}: skipped {} shape{}: {}\n", cause.first, count, count == 1 ? "" : "s",
               cause.second);
  }
}

nlohmann::json skipped_json(const Workload& workload) {
  nlohmann::json list = nlohmann::json::array();
  for (const SkippedShape& shape : workload.skipped) {
    list.push_back(
        {{"source", shape.source}, {"m", shape.m}, {"n", shape.n}, {"k", shape.k}, {"reason", shape.reason}});
  }
  return list;
}

}  // namespace tilesweep::cli
