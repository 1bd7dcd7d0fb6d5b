// Which config a call gets: from the user's tables, the shipped ones, or the cost model.
#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "configs/tree.h"
#include "families/family.h"

namespace tilesweep {

// A table could not be used. The message names the file and key.
class TableError : public Error {
 public:
  using Error::Error;
};

struct ConfigChoice {
  Config config;
  std::string file;  // Empty if the cost model chose.
  std::string key;
  bool tuned = false;      // Measured for this range of M, with today's kernel, on such a device.
  bool estimated = false;  // The table says that it was not measured.
  std::string note;        // Why a table's config may not be the best here.
  std::optional<TableChoice> table;
  std::vector<std::string> passed_over;  // The keys that would have served but for a reason, each with that.
};

// What tilesweep_explain_gemm says of a choice.
nlohmann::json explanation(const Family& family, const ConfigChoice& choice);

// Has the selectors that are made from now on search `folder` first. Throws UsageError if it is no folder.
void use_tables(const std::filesystem::path& folder);
// Counts the calls of use_tables. What was chosen at an earlier count is out of date. It takes no lock.
std::uint64_t tables_generation();

// Safe to share between threads.
class Selector {
 public:
  // Searches the folders of use_tables, TILESWEEP_CONFIG_DIR, then the tables that are installed with the
  // library.
  explicit Selector(const DeviceInfo& device);
  Selector(DeviceInfo device, const std::vector<std::filesystem::path>& roots);

  // A warning for each of the user's folders that has no table for the device.
  const std::vector<std::string>& warnings() const { return warnings_; }

  // Throws TableError for a broken table, and UsageError if no kernel takes the call.
  ConfigChoice select(const Family& family, const Call& call) const;
  // Values of M up to the call's own that between them get every config that any such M gets.
  std::set<std::int64_t> distinct_sizes(const Family& family, const Call& call) const;

 private:
  std::optional<TableChoice> look_up(const ConfigTree& tree, const Family& family, const Call& call) const;
  std::optional<ConfigChoice> from_tree(const ConfigTree& tree, const Family& family, const Call& call,
                                        std::vector<std::string>& passed_over) const;
  ConfigChoice best_source(const Family& family, const Call& call,
                           std::vector<std::string>& passed_over) const;
  Config from_cost_model(const Family& family, Call call) const;

  DeviceInfo device_;
  std::deque<ConfigTree> trees_;
  std::vector<std::string> warnings_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<const Family*, Call>, Config> estimates_;
};

// Throws TableError if the table is for another library's kernels, whose family has the same name.
void check_table_is_for(Library library, const Table& table, const TableSet& set);
// Throws TableError if the family's kernels do not take the config.
Config parse_chosen_config(const Family& family, const TableChoice& choice, std::string_view arch);

}  // namespace tilesweep
