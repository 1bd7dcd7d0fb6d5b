#pragma once

#include "families/family.h"
#include "runtime/tilesweep.h"

namespace tilesweep {

// A call to the library, checked and in the terms that families use.
struct Request {
  const Family* family = nullptr;
  Backend backend = Backend::cuda;
  Call call;
  Operands operands;
  std::size_t workspace_bytes = 0;

  bool empty() const { return call.m == 0 || call.n == 0; }
};

// Whether the pointers will be followed, and so must not be null.
enum class Pointers : bool { ignored, required };

// Both throw UsageError that names the field at fault.
Request read_request(const tilesweep_gemm_args* args, Pointers pointers);
Request read_request(const tilesweep_quantize_args* args, Pointers pointers);

}  // namespace tilesweep
