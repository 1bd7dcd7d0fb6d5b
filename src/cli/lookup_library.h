// The part of `lookup` that answers as the library would.
#pragma once

#include <optional>
#include <string>

#include "configs/tree.h"

namespace tilesweep::cli {

struct LookupOptions {
  std::string configs;  // May be empty.
  TableQuery query;
  std::string device = "auto";
  std::string device_name;     // For vLLM's and SGLang's files.
  std::string triton_version;  // For SGLang's.
  std::string dtype;
  bool bias = false;
  std::vector<std::string> set;
  bool json = false;
};

// The architecture of the device that the options name.
std::string arch_of_device(const LookupOptions& options);

// The problem that the options describe, whose family must be a bundled one. Throws UsageError.
Problem bundled_problem(const LookupOptions& options);

// `own` is what the tree of --configs has for the query, which must be for a bundled family, with N and K.
void print_librarys_choice(const LookupOptions& options, const TableQuery& query,
                           const std::optional<TableChoice>& own);

}  // namespace tilesweep::cli
