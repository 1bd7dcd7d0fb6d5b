#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "families/kernel.h"

namespace tilesweep {

struct Config {
  const Kernel* kernel = nullptr;
  Values values;

  std::optional<Program> program(const Call& call) const { return kernel->program(values, call); }
  nlohmann::json to_json() const;
  // Compact JSON with sorted keys: a config's identity in the database.
  std::string text() const { return to_json().dump(); }
  bool operator==(const Config&) const = default;
};

// An operation and the kernels that compute it.
struct Family {
  std::string name;
  Operation operation;
  std::vector<DType> dtypes;  // What Problem::dtype may be. The first is the default.
  std::vector<std::shared_ptr<const Kernel>> kernels;  // The most specialised first.

  // Throws UsageError if no kernel runs on the architecture.
  std::vector<const Kernel*> kernels_for(std::string_view arch) const;
  // Those that also take the call. Throws UsageError, with the reason, if none does.
  std::vector<const Kernel*> kernels_for(std::string_view arch, const Call& call) const;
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
bool is_current(const Kernel& kernel, std::string_view hash);

const std::vector<Family>& bundled_families();
// Null if no bundled family has exactly this name.
const Family* find_family(std::string_view name);
// The bundled family of this name, in any letter case. Throws UsageError that lists the names.
const Family& family_named(std::string_view name);

}  // namespace tilesweep
