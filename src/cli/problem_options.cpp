#include "cli/problem_options.h"

#include <fmt/ranges.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

namespace tilesweep::cli {
namespace {

// What one file has left out for one reason.
struct SkipTally {
  std::size_t shapes = 0;
  std::size_t lines = 0;
  std::set<std::string_view> names;

  std::string amount() const {
    const auto counted = [](std::size_t count, const char* noun) {
      return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
    };
    if (shapes == 0) return counted(lines, "line");
    return counted(shapes, "shape") + (lines > shapes ? " on " + counted(lines, "line") : "");
  }
};

}  // namespace

void add_problem_options(CLI::App& command, WorkloadRequest& request) {
  const auto option = [&](const char* name, auto& value, const char* form, const char* help) {
    return command.add_option(name, value, help)->type_name(form)->group("Problems");
  };
  option("--family", request.family, "F", "The family (default: what each file says, else GEMM-A16W16)");
  option("--dtype", request.dtype, "T", "bf16, fp16 or fp32: the type that is not 8-bit (default: bf16)");
  command.add_flag("--bias", request.bias, "Add a bias, unless a file says otherwise")->group("Problems");
  option("--groups", request.groups, "G",
         "The groups of a grouped family; M is then the mean rows a group, or with top_k the tokens");
  option("--set", request.set, "NAME=VALUE", "A field of the problem's key, such as group_size=128");
  option("--shape", request.shape, "MxNxK",
         "One exact shape (MxK for a family with no N, such as QUANT_ROWWISE)");
  option("--nk", request.nk, "NxK", "A layer, at every M or at those of --m");
  option("--shapes", request.shapes, "FILE",
         "A CSV list, miss log or TunableOp file, or a log of cuBLASLt, rocBLAS, hipBLASLt or AITER");
  command
      .add_flag("--layers", request.layers,
                "Widen each row of --shapes or --suite to its whole layer, as with --nk")
      ->group("Problems");
  option("--model", request.model, "FILE", "A Hugging Face config.json: each of its layers, as with --nk");
  option("--tp", request.tp, "T", "The tensor-parallel size for --model (default: 1)");
  command
      .add_flag("--unfused", request.unfused,
                "Give --model's gate-up layers and experts as plain products, with no activation or top_k")
      ->group("Problems");
  option("--m", request.m, "LIST", "The M for --nk, --model, --layers and --suite, such as 1,16,128")
      ->delimiter(',');
  command.add_flag("--suite", request.suite, "The shapes of the benchmark suite")->group("Problems");
}

void report_skipped(const Workload& workload) {
  for (const std::string& note : workload.notes) fmt::print(stderr, "tilesweep: {}\n", note);
  std::map<std::pair<std::string_view, std::string_view>, SkipTally> tallies;
  for (const SkippedShape& shape : workload.skipped) {
    SkipTally& tally = tallies[{shape.source, shape.reason}];
    tally.shapes += shape.n == 0 ? 0 : 1;
    tally.lines += shape.lines;
    tally.names.insert(shape.names.begin(), shape.names.end());
  }
  for (const auto& [cause, tally] : tallies) {
    fmt::print(stderr, "tilesweep: {}: skipped {}: {}{}\n", cause.first, tally.amount(), cause.second,
               tally.names.empty() ? "" : fmt::format(" ({})", fmt::join(tally.names, ", ")));
  }
}

nlohmann::json skipped_json(const Workload& workload) {
  nlohmann::json list = nlohmann::json::array();
  for (const SkippedShape& shape : workload.skipped) {
    list.push_back(
        {{"source", shape.source}, {"m", shape.m}, {"n", shape.n}, {"k", shape.k}, {"reason", shape.reason}});
    if (shape.lines > 0) list.back()["lines"] = shape.lines;
    if (!shape.names.empty()) list.back()["layers"] = shape.names;
  }
  return list;
}

}  // namespace tilesweep::cli
