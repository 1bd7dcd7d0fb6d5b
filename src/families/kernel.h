#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "device/compiler.h"
#include "device/device.h"
#include "families/call.h"

namespace tilesweep {

// One setting of a kernel. The search space, the validator's rules and the JSON form all derive from it.
struct Parameter {
  std::string name;
  std::vector<int> values;  // Every allowed value, in an order in which neighbours are alike.
  std::vector<nlohmann::json> spellings = {};  // How tables write each value. Empty for plain integers.
  // The value in a config that lacks it. A new parameter has one, so that older tables still load.
  std::optional<int> when_absent = {};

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

// A value for each of a kernel's parameters, in their order.
using Values = std::vector<int>;

// Why a config is refused.
struct ConfigError {
  std::string parameter;  // The one to change.
  std::string reason;
};

// No plan asks for a larger workspace. It is what NVIDIA recommends for cuBLAS on Hopper.
inline constexpr std::size_t kMaxWorkspaceBytes = std::size_t{32} << 20;

// One config made ready for one Call. The tuner times it and the library runs it.
class Plan {
 public:
  virtual ~Plan() = default;
  // Launches that may overlap need different workspaces. With none, a launch gives the same bits more slowly.
  virtual std::size_t workspace_bytes() const { return 0; }
  // Never synchronises, allocates nothing if it has its workspace, and is safe to call from many threads.
  virtual void launch(const Operands& operands, Stream stream) const = 0;
};

// Who wrote a kernel.
enum class Origin : std::uint8_t { bundled, vendor, user };

// One implementation of a family. Only `plan` needs a device.
class Kernel {
 public:
  virtual ~Kernel() = default;

  // The value of "kernel" in a config: "hopper", "cpu". Empty for a user's kernel, whose configs lack the
  // key.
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

  // Configs that differ only in run-time arguments have the same program. A vendor's kernel has none.
  virtual std::optional<Program> program(const Values& values, const Call& call) const = 0;
  // `function` is `program(values, call)`, loaded on `device`, which must outlive the plan. M is at least 1.
  virtual std::unique_ptr<Plan> plan(const Values& values, const Call& call, Device& device,
                                     std::shared_ptr<const Function> function) const = 0;
};

// Every combination of the parameters' values.
std::vector<Values> all_combinations(const std::vector<Parameter>& parameters);

// "#define NAME value\n" for each parameter, with the value as an integer.
std::string parameter_macros(const std::vector<Parameter>& parameters, const Values& values);

}  // namespace tilesweep
