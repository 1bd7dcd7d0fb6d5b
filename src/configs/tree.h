// The lookup: from a call's shape to a file, a key and a config.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "configs/bounds.h"
#include "configs/names.h"
#include "configs/table.h"

namespace tilesweep {

struct TableQuery {
  std::string arch;
  std::string family;
  std::string backend;  // May be empty.
  std::int64_t b = 0;   // The batch or group count. Like `n` and `k`, 0 if there is none.
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  ProblemKey other_fields;  // As in TableShape.
  std::string suffix;       // A fused family's "N8=..-N16=..-K=..", in place of `b`, `n` and `k`.

  static TableQuery of(const Problem& problem, std::string arch);

  // As that library's loader would ask it. AITER has its own name for the architecture, tables of the same
  // names for other back ends, and no fields after K.
  TableQuery as_asked_by(Library library) const;

  // The suffixes of the files that could serve it, best first. The last is empty, for the default file.
  std::vector<std::string> suffixes() const;
};

struct TableChoice {
  TableSet set;
  std::string file;  // From the root of the tree.
  Key key;
  bool specialised = false;  // Not the family's default file.
  bool tuned = false;        // A key other than `any` in a specialised file.
  bool estimated = false;    // `_meta` says that this M's config was not measured.
  std::shared_ptr<const Table> table;

  const nlohmann::json& config() const { return table->config(key); }
  const TableMeta& meta() const { return table->meta(); }
};

// What a lookup does about a table's faults.
enum class OnFault : std::uint8_t {
  refuse,
  // Passes over bad keys as AITER's loader does, and leaves them in Table::faults() for the caller to report.
  // An unreadable table is still refused.
  proceed,
};

// A folder of tables. It looks at each file once, and threads may share it.
class ConfigTree {
 public:
  // `root` need not exist. Throws UsageError if it has a broken bounds file.
  explicit ConfigTree(std::filesystem::path root, OnFault on_fault = OnFault::refuse);

  const std::filesystem::path& root() const { return root_; }

  // Gives nothing if the tree has no default file for the family. Never passes over a broken table: throws
  // UsageError if it is unreadable, and Error if it has bad keys or none for this M. Both name file and key.
  std::optional<TableChoice> lookup(const TableQuery& query) const;

 private:
  // Null if there is no such file.
  std::shared_ptr<const Table> open(const std::string& file, const std::string& family) const;

  std::filesystem::path root_;
  OnFault on_fault_;
  FamilyBounds bounds_;
  mutable std::mutex mutex_;
  mutable std::map<std::vector<std::string>, std::optional<TableSet>> sets_;
  mutable std::map<std::string, std::shared_ptr<const Table>> tables_;
};

}  // namespace tilesweep
