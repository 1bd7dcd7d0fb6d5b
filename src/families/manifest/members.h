// The members that a manifest and a Python Tunable have in common. Each function throws UsageError.
#pragma once

#include <string>
#include <vector>

#include "families/manifest/expression.h"

namespace tilesweep::manifest {

// Refuses a name whose tables would be those of a bundled family.
void check_family_name(const std::string& name);

std::vector<Parameter> read_parameters(const nlohmann::json& params, std::size_t most_combinations);

// The member `field` of `root`: none, one or a list.
std::vector<Expression> read_expressions(const nlohmann::json& root, const std::string& field,
                                         const std::vector<Parameter>& parameters,
                                         const IsField& is_field = {});

}  // namespace tilesweep::manifest
