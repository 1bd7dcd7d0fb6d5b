// The search space of a `tilesweep.Tunable` (docs/python-kernels.md).
#pragma once

#include <optional>

#include "families/user_kernel.h"

namespace tilesweep {

// `description` is what the Python worker says of the Tunable that `file` names. `settings` are those of
// --set, or absent for a command that has no problems. Throws UsageError that names the member at fault.
UserKernel read_tunable(const std::string& file, const nlohmann::json& description,
                        const std::optional<std::vector<std::string>>& settings);

}  // namespace tilesweep
