// A call of tilesweep_moe, as the calls of products and quantisations that it is made of.
#pragma once

#include <optional>

#include "families/request.h"
#include "kernels/moe/definition.h"

namespace tilesweep::moe {

inline constexpr int kMaxExperts = 2048;

// What the routing and the weighted sum are planned for.
struct Layer {
  Backend backend = Backend::cuda;
  std::int64_t tokens = 0;
  std::int64_t hidden = 0;
  int experts = 0;
  int top_k = 0;
  DType dtype = DType::bf16;
  DType weight_dtype = DType::fp32;
  bool ids_are_int64 = false;
  // With FP8 weights, how many columns of x share a scale, or 0 for all of them.
  std::optional<int> scale_group = {};
  bool x_aligned = true;  // Every row starts and ends at a multiple of 16 bytes.
  bool y_aligned = true;

  std::int64_t assignments() const { return tokens * top_k; }
  bool operator==(const Layer&) const = default;
};

// In the order of the launches. The members of the kernels' arguments that a plan decides are not set.
struct LayerRequest {
  Layer layer;
  RouteArguments route = {};
  std::optional<Request> quantize_x = {};  // Unless the routing kernel does that.
  Request gate_up;
  std::optional<Request> quantize_intermediate = {};
  Request down;
  SumArguments sum = {};
};

// Both throw UsageError that names the field at fault.
LayerRequest read_request(const tilesweep_moe_args* args, Pointers pointers);
std::size_t workspace_size(const tilesweep_moe_args* args);

}  // namespace tilesweep::moe
