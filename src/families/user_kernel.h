#pragma once

#include <filesystem>
#include <memory>

#include "families/family.h"
#include "families/manifest/constraints.h"

namespace tilesweep {

// A kernel that the user brings. It is the only one of its family.
struct UserKernel {
  std::filesystem::path file;  // That describes it.
  Family family;
  std::shared_ptr<const ShapeConstraints> constraints;
};

}  // namespace tilesweep
