#pragma once

#include <memory>
#include <optional>
#include <string>

#include "device/compiler.h"
#include "device/device.h"
#include "families/search_space.h"

namespace tilesweep {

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

// A kernel that this program compiles and launches.
class Kernel : public SearchSpace {
 public:
  // Configs that differ only in run-time arguments have the same program. A vendor's kernel has none.
  virtual std::optional<Program> program(const Values& values, const Call& call) const = 0;
  // `function` is `program(values, call)`, loaded on `device`, which must outlive the plan. M is at least 1.
  virtual std::unique_ptr<Plan> plan(const Values& values, const Call& call, Device& device,
                                     std::shared_ptr<const Function> function) const = 0;

  std::optional<std::string> compile_id(const Values& values, const Call& call) const final;
};

// "#define NAME value\n" for each parameter, with the value as an integer.
std::string parameter_macros(const std::vector<Parameter>& parameters, const Values& values);

}  // namespace tilesweep
