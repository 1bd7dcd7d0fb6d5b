// The host's side of an MoE layer's own two kernels: the routing and the weighted sum. They have no configs.
#pragma once

#include <memory>

#include "device/compiler.h"
#include "device/device.h"
#include "families/moe/layer.h"

namespace tilesweep::moe {

// The most blocks that share the routing.
inline constexpr int kMaxChunks = 64;

// Whether the routing kernel also quantises x, which saves a launch.
bool routing_quantizes(const Layer& layer);

// Each serves any number of tokens.
Program route_program(const Layer& layer);
Program sum_program(const Layer& layer);

class LayerPlan {
 public:
  // The functions are the two programs, loaded on the device. There is at least one token.
  LayerPlan(const Layer& layer, const DeviceInfo& device, std::shared_ptr<const Function> route,
            std::shared_ptr<const Function> sum);

  void route(RouteArguments arguments, Stream stream) const;
  // It reads the routing before the kernel ahead of it has finished, so that must not be the routing kernel.
  void sum(SumArguments arguments, Stream stream) const;

 private:
  std::shared_ptr<const Function> route_;
  std::shared_ptr<const Function> sum_;
  Overlap overlap_;
  std::int64_t assignments_;
  std::int64_t route_threads_;
  std::int64_t rows_to_quantize_;
  std::int64_t chunks_ = 1;
  unsigned warp_shift_ = 0;
  bool counts_first_ = false;
  std::int64_t sum_blocks_ = 1;
};

}  // namespace tilesweep::moe
