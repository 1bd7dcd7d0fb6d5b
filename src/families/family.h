#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "families/kernel.h"
#include "families/operation.h"

namespace tilesweep {

struct Config {
  const SearchSpace* space = nullptr;
  Values values;

  // These two throw Error if another program compiles and launches the kernel.
  const Kernel& kernel() const;
  std::optional<Program> program(const Call& call) const { return kernel().program(values, call); }

  nlohmann::json to_json() const;
  // Compact JSON with sorted keys: a config's identity in the database.
  std::string text() const { return to_json().dump(); }
  bool operator==(const Config&) const = default;
};

// An operation and the kernels that compute it.
struct Family {
  std::string name;
  std::shared_ptr<const Operation> operation;
  std::vector<std::shared_ptr<const SearchSpace>> spaces;  // One for each kernel, the most specialised first.

  bool is_users() const { return spaces.front()->origin() == Origin::user; }

  Call call_for(const Problem& problem) const { return operation->call_for(problem); }
  // The problem that would tune this call.
  Problem problem_for(const Call& call) const;

  // Throws UsageError if no kernel runs on the architecture.
  std::vector<const SearchSpace*> spaces_for(std::string_view arch) const;
  // Those that also take the call. Throws UsageError, with the reason, if none does.
  std::vector<const SearchSpace*> spaces_for(std::string_view arch, const Call& call) const;
  // Identifies the code of each kernel that runs on the architecture, in the database and in tables, as in
  // "hopper:3f1c9a0e5b7d,portable:02468ace1357". A user's kernel has a bare hash.
  std::string hash(std::string_view arch) const;

  // Whether a stored config's kernel is as it was when `hash` was made.
  bool is_unchanged(const std::string& config, std::string_view hash) const;

  // Reads a table's config, or says everything that is wrong with it.
  std::variant<Config, std::vector<ConfigError>> parse(const nlohmann::json& config,
                                                       std::string_view arch) const;

  // Of every kernel but the vendor's.
  std::vector<Config> candidates(const Call& call, const DeviceInfo& device) const;
  // Those of the vendor's library, its default first. Empty unless it is installed and takes the call.
  std::vector<Config> vendor_candidates(const Call& call, const DeviceInfo& device) const;
  // The candidate that the cost model ranks first.
  Config best_estimate(const Call& call, const DeviceInfo& device) const;
  // What a call gets with no table: the vendor's default where no bundled kernel is written for the
  // architecture, and otherwise the best estimate. It does not ask whether the library is installed.
  Config untuned_config(const Call& call, const DeviceInfo& device) const;
  // Absent if the family has no vendor's kernel for the architecture.
  std::optional<Config> vendor_default(std::string_view arch) const;
  Config default_config(std::int64_t m, std::string_view arch) const;
};

// Whether `hash`, from Family::hash, was made with today's version of the kernel.
bool is_current(const SearchSpace& kernel, std::string_view hash);

const std::vector<std::reference_wrapper<const Family>>& bundled_families();
// Null if no bundled family has exactly this name.
const Family* find_family(std::string_view name);
// The family that shapes belong to unless they or the user name another.
inline const Family& default_family() { return bundled_families().front(); }

// The bundled family of this name, in any letter case. Throws UsageError that lists the names.
const Family& family_named(std::string_view name);

}  // namespace tilesweep
