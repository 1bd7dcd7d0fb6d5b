#pragma once

#include <memory>
#include <string>
#include <vector>

#include "families/kernel.h"
#include "families/manifest/expression.h"
#include "families/manifest/source.h"

namespace tilesweep::manifest {

// What a manifest says of its kernel. A field that it leaves out is an empty list.
struct Description {
  Source source;
  std::string entry;
  DType dtype = DType::fp32;
  std::vector<Parameter> parameters;
  std::vector<Expression> constraints;
  std::vector<Expression> grid;
  std::vector<Expression> block;
  std::vector<Expression> shared_bytes;
  std::vector<Expression> ctas_per_cga;
  std::vector<Expression> num_ctas;
};

// Throws UsageError if the constraints leave no config.
std::shared_ptr<const Kernel> make_kernel(Description description);

}  // namespace tilesweep::manifest
