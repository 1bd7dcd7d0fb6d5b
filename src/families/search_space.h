#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "device/device_info.h"
#include "families/call.h"

namespace tilesweep {

// One setting of a kernel. The search space, the validator's rules and the JSON form all derive from it.
struct Parameter {
  std::string name;
  std::vector<int> values;  // Every allowed value, in an order in which neighbours are alike.
  std::vector<nlohmann::json> spellings = {};  // How tables write each value. Empty for plain integers.
  // The value in a config that lacks it. A new parameter has one, so that older tables still load.
  std::optional<int> when_absent = {};
  // A config may also hold a value outside `values`, as a library's own choice may. The search tries none.
  bool open = false;

  // Any whole number from 0 up. Its `values` are empty.
  static Parameter count(std::string name) { return {std::move(name), {}}; }
  static Parameter flag(std::string name);
  // The values 0, 1, ... written as `spellings`.
  static Parameter choice(std::string name, std::vector<nlohmann::json> spellings);

  Parameter with_default(int value) &&;

  nlohmann::json spell(int value) const;
  // The inverse of `spell`. Absent if the value is not allowed.
  std::optional<int> read(const nlohmann::json& spelling) const;
};

// The int that stands for a value of a user's parameter: a whole number itself, 0 or 1 for a boolean, and for
// anything else a code that lasts as long as this process.
int value_code(const nlohmann::json& spelling);

// A value for each of a kernel's parameters, in their order.
using Values = std::vector<int>;

// Why a config is refused.
struct ConfigError {
  std::string parameter;  // The one to change.
  std::string reason;
};

// Who wrote a kernel. The configs of a user's kernel do not name it, since it is its family's only one.
enum class Origin : std::uint8_t { bundled, vendor, user };

// The configs of one kernel, which is all that the search, the export, the validator and the lookup know of
// it. The kernel may be written in any language, and nothing here needs a device.
class SearchSpace {
 public:
  virtual ~SearchSpace() = default;

  // The value of "kernel" in a config: "hopper", "cpu".
  virtual std::string_view name() const = 0;
  virtual Origin origin() const { return Origin::bundled; }
  virtual bool runs_on(std::string_view arch) const = 0;
  // Whether this host has the library that it needs.
  virtual bool is_installed() const { return true; }
  // Changes whenever the code or its launch does.
  virtual std::string hash() const = 0;

  virtual const std::vector<Parameter>& parameters() const = 0;
  // Why allowed values cannot launch together. A config with no error is right on every Call that the
  // kernel takes, however slow.
  virtual std::optional<ConfigError> check_config(const Values& values, std::string_view arch) const = 0;
  // Why the kernel cannot take a call under any config.
  virtual std::optional<std::string> why_unsupported(const Call& call) const = 0;

  // The legal configs that suit a call: the space that --exhaustive measures.
  virtual std::vector<Values> candidates(const Call& call, const DeviceInfo& device) const = 0;
  // The cost model, in microseconds. A kernel that has none returns 0.
  virtual double estimate_us(const Values& values, const Call& call, const DeviceInfo& device) const = 0;
  // A fair config for `m` rows (a group) and any N and K: what the family's default file holds.
  virtual Values default_values(std::int64_t m, std::string_view arch) const = 0;

  // Equal for the configs and calls that one compile serves, whatever their kernel. Absent if nothing is
  // compiled.
  virtual std::optional<std::string> compile_id(const Values& values, const Call& call) const = 0;
};

// Every combination of the parameters' values.
std::vector<Values> all_combinations(const std::vector<Parameter>& parameters);

}  // namespace tilesweep
