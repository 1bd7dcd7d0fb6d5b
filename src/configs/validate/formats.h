#pragma once

#include <string>

#include "configs/validate/validate.h"

namespace tilesweep {

// A line for each finding, as compilers write them, and then the totals.
std::string validation_text(const Validation& validation);
std::string validation_json(const Validation& validation);
// A GitHub Actions workflow command for each finding, and then the totals.
std::string validation_annotations(const Validation& validation);

}  // namespace tilesweep
