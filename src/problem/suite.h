// The shapes on which the project's speed is measured.
#pragma once

#include <vector>

#include "problem/shape.h"

namespace tilesweep {

// For FP8 it leaves out the K that are not whole scale blocks.
std::vector<Shape> gemm_suite(bool fp8);
std::vector<Shape> grouped_suite();
std::vector<Shape> quantization_suite();

}  // namespace tilesweep
