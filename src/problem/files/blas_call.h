#pragma once

#include <optional>

#include "problem/files/fields.h"
#include "problem/shape.h"

namespace tilesweep {

// The product of a column-major call, whose fields have the names that rocblas-bench and hipblaslt-bench give
// them. Null for a function that multiplies no matrix. Throws UsageError.
std::optional<Shape> blas_call_shape(const Fields& call);

}  // namespace tilesweep
