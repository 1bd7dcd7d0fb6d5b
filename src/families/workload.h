#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "problem/problem.h"

namespace tilesweep {

struct UserKernel;

// What a user asked to have tuned or timed, as typed. Each member is the option of the same name.
struct WorkloadRequest {
  std::optional<std::string> family;
  std::optional<std::string> dtype;
  bool bias = false;
  std::optional<std::string> groups;
  std::vector<std::string> shape;
  std::vector<std::string> nk;
  std::vector<std::string> shapes;
  std::vector<std::string> model;
  std::optional<std::string> tp;
  std::vector<std::string> m;
  bool suite = false;
  bool layers = false;
  std::vector<std::string> set;
  bool unfused = false;

  // Whether no option names any shape.
  bool empty() const { return shape.empty() && nk.empty() && shapes.empty() && model.empty() && !suite; }
};

// A shape from a file or model that is left out. Where a file's lines do not tell its sizes, they are 0.
struct SkippedShape {
  std::string source;  // The file.
  std::int64_t m = 0;  // 0 for a layer.
  std::int64_t n = 0;
  std::int64_t k = 0;
  std::string reason;
  std::size_t lines = 0;           // How many lines of a shape file name it.
  std::vector<std::string> names;  // The model's layers that have it.
};

// Each list is free of duplicates and in the order given. Files and models can bring in several families, so
// look up each Problem::family: it is a bundled family's exact name, or that of the user's own.
struct Workload {
  std::vector<Problem> problems;  // To be tuned at exactly their M.
  std::vector<Problem> layers;    // Their `m` is 0: every bucket is to be covered.
  std::vector<SkippedShape> skipped;
  std::vector<std::string> notes;  // Assumptions that the user should hear of.
  // The names of a model's layers, under their problem with an `m` of 0.
  std::map<Problem, std::vector<std::string>> layer_names;
};

// Both throw UsageError. A user's kernel serves every shape that it can, and the rest are skipped.
Workload resolve_workload(const WorkloadRequest& request);
Workload resolve_workload(const WorkloadRequest& request, const UserKernel& kernel);

}  // namespace tilesweep
