#include "families/moe/plan.h"

#include <algorithm>
#include <bit>

#include "device/kernel_source.h"
#include "launch/grid_caps.h"
#include "support/arithmetic.h"

namespace tilesweep::moe {
namespace {

constexpr int kVectorColumns = 8;

// Each warp has a count for every expert in shared memory, and the block has two more.
int route_warps(const Layer& layer) {
  constexpr unsigned kMostWarps = 16;
  constexpr unsigned kMostCounts = 11 << 10;
  return static_cast<int>(std::min(std::bit_floor(kMostCounts / (layer.experts + 1) - 2), kMostWarps));
}

// Whether a block of the routing kernel can hold a row of x in its registers.
bool can_quantize(const Layer& layer) {
  constexpr std::int64_t kMostColumnsPerThread = 32;
  return layer.scale_group && layer.backend != Backend::cpu && layer.x_aligned &&
         layer.hidden <= kMostColumnsPerThread * kWarpLanes * route_warps(layer);
}

int sum_columns(const Layer& layer) { return layer.y_aligned ? kVectorColumns : 1; }

Program layer_program(const Layer& layer, std::string_view gpu_source, const char* entry,
                      std::string_view macros) {
  return {fmt::format(
              "#define ID {}\n#define ELEMENT {}\n#define WEIGHT {}\n#define EXPERTS {}\n#define TOP_K {}\n"
              "#define HIDDEN {}\n{}{}",
              layer.ids_are_int64 ? "i64" : "i32", element_type(layer.dtype),
              element_type(layer.weight_dtype), layer.experts, layer.top_k, layer.hidden, macros,
              kernel_source(layer.backend == Backend::cpu ? "moe_cpu.cpp" : gpu_source)),
          entry};
}

// Programmatic dependent launch came with sm90.
Overlap overlap_on(std::string_view arch) {
  return arch.starts_with("sm") && (arch.size() > 4 || arch >= "sm90") ? Overlap::with_previous
                                                                       : Overlap::none;
}

}  // namespace

bool routing_quantizes(const Layer& layer) {
  constexpr std::int64_t kMostTokens = 1024;  // Beyond these, the tuned kernel's bandwidth matters more.
  return can_quantize(layer) && layer.tokens <= kMostTokens;
}

Program route_program(const Layer& layer) {
  std::string macros = fmt::format("#define WARPS {}\n", route_warps(layer));
  if (can_quantize(layer)) macros += fmt::format("#define SCALE_GROUP {}\n", layer.scale_group.value_or(0));
  return layer_program(layer, "moe_route.cu", "moe_route", macros);
}

Program sum_program(const Layer& layer) {
  return layer_program(layer, "moe_sum.cu", "moe_sum",
                       fmt::format("#define COLUMNS {}\n", sum_columns(layer)));
}

LayerPlan::LayerPlan(const Layer& layer, const DeviceInfo& device, std::shared_ptr<const Function> route,
                     std::shared_ptr<const Function> sum)
    : route_(std::move(route)),
      sum_(std::move(sum)),
      overlap_(overlap_on(device.arch)),
      assignments_(layer.assignments()),
      route_threads_(std::int64_t{kWarpLanes} * route_warps(layer)),
      rows_to_quantize_(routing_quantizes(layer) ? layer.tokens : 0) {
  if (layer.backend == Backend::cpu) return;
  const auto per_thread = std::bit_ceil<std::uint64_t>(ceil_div(assignments_, kMaxChunks * route_threads_));
  warp_shift_ = std::countr_zero(per_thread * kWarpLanes);
  chunks_ = ceil_div(assignments_, route_threads_ * static_cast<std::int64_t>(per_thread));
  // Up to here, counting every assignment in every block takes less time than another launch.
  constexpr std::int64_t kMostCountsPerThread = 16;
  counts_first_ = assignments_ > kMostCountsPerThread * route_threads_;
  sum_blocks_ = cap_grid_x(ceil_div(layer.tokens * layer.hidden / sum_columns(layer), kSumThreads),
                           kSumThreads, 1, {CapPolicy::overflow_only, device.backend, device.sm_count});
}

void LayerPlan::route(RouteArguments arguments, Stream stream) const {
  arguments.assignments = static_cast<u32>(assignments_);
  arguments.chunks = static_cast<u32>(chunks_);
  arguments.warp_shift = warp_shift_;
  const auto launch = [&](RoutePass pass, std::int64_t blocks) {
    arguments.pass = pass;
    void* parameter = &arguments;
    route_->launch({.grid = {blocks}, .block = {route_threads_}}, &parameter, stream, overlap_);
  };
  if (counts_first_) launch(RoutePass::count, chunks_);
  launch(counts_first_ ? RoutePass::place : RoutePass::alone, chunks_ + rows_to_quantize_);
}

void LayerPlan::sum(SumArguments arguments, Stream stream) const {
  void* parameter = &arguments;
  sum_->launch({.grid = {sum_blocks_}, .block = {kSumThreads}}, &parameter, stream, overlap_);
}

}  // namespace tilesweep::moe
