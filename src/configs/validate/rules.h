// The validator's rules that need only one table. Each appends to `findings`.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "configs/table.h"

namespace tilesweep {

// Ranges of M that no key serves, and keys that others hide.
void check_coverage(const Table& table, std::vector<Finding>& findings);

// For a kernel whose parameters we do not know: the schema, and parameters that only some buckets have.
class ParameterRules {
 public:
  void check(const Table& table, std::vector<Finding>& findings);

 private:
  void check_schema(const Table& table, const Key& key, std::vector<Finding>& findings);

  // The values of each parameter that the schema has passed. A tree repeats the same few many times over.
  std::map<std::string, std::set<std::string>> allowed_;
};

}  // namespace tilesweep
