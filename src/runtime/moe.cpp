#include "runtime/moe.h"

#include <unordered_map>

#include "families/moe/plan.h"
#include "runtime/fork_guard.h"

namespace tilesweep {
namespace {

struct PreparedLayer {
  moe::LayerPlan plan;
  std::optional<PreparedCall> quantize_x;
  PreparedCall gate_up;
  std::optional<PreparedCall> quantize_intermediate;
  PreparedCall down;
};

// The quantisations follow from these.
struct LayerKey {
  moe::Layer layer;
  std::int64_t ldx;
  const Family* family;
  Call gate_up, down;
  std::uint64_t context;
  std::uint64_t tables;  // Their generation.

  bool operator==(const LayerKey&) const = default;
};

struct HashLayerKey {
  std::size_t operator()(const LayerKey& key) const {
    constexpr std::size_t kOdd = 0x9e3779b97f4a7c15;
    return (key.context * kOdd + key.gate_up.n) * kOdd + key.layer.tokens;
  }
};

moe::LayerPlan load_layer_plan(Context& context, const moe::Layer& layer) {
  return {layer, context.device(), context.function_of(moe::route_program(layer)),
          context.function_of(moe::sum_program(layer))};
}

PreparedLayer prepare_layer(const moe::LayerRequest& request, const StreamScope& scope) {
  Context& context = Context::of(scope);
  const auto prepare_if_any = [&](const std::optional<Request>& call) {
    return call ? std::optional(context.prepare(*call, scope.stream())) : std::nullopt;
  };
  return {load_layer_plan(context, request.layer), prepare_if_any(request.quantize_x),
          context.prepare(request.gate_up, scope.stream()), prepare_if_any(request.quantize_intermediate),
          context.prepare(request.down, scope.stream())};
}

const PreparedLayer& prepared_layer(const moe::LayerRequest& request, const StreamScope& scope) {
  constexpr std::size_t kMostLayers = 4096;
  thread_local std::unordered_map<LayerKey, PreparedLayer, HashLayerKey> layers;
  const LayerKey key{request.layer,     request.route.ldx, request.down.family, request.gate_up.call,
                     request.down.call, scope.id(),        tables_generation()};
  if (const auto known = layers.find(key); known != layers.end()) return known->second;
  const ColdSection cold;
  if (layers.size() >= kMostLayers) layers.clear();
  return layers.emplace(key, prepare_layer(request, scope)).first->second;
}

}  // namespace

void launch_moe(const moe::LayerRequest& request, const StreamScope& scope) {
  const PreparedLayer& layer = prepared_layer(request, scope);
  const auto launch_if_any = [&](const std::optional<PreparedCall>& prepared,
                                 const std::optional<Request>& call) {
    if (prepared && call) prepared->launch(*call, scope.stream());
  };
  layer.plan.route(request.route, scope.stream());
  launch_if_any(layer.quantize_x, request.quantize_x);
  layer.gate_up.launch(request.gate_up, scope.stream());
  launch_if_any(layer.quantize_intermediate, request.quantize_intermediate);
  layer.down.launch(request.down, scope.stream());
  layer.plan.sum(request.sum, scope.stream());
}

void warm_up_moe(std::span<const moe::LayerRequest> requests, const StreamScope& scope) {
  Context& context = Context::of(scope);
  std::vector<Request> calls;
  for (const moe::LayerRequest& request : requests) {
    load_layer_plan(context, request.layer);
    calls.insert(calls.end(), {request.gate_up, request.down});
    if (request.quantize_x) calls.push_back(*request.quantize_x);
    if (request.quantize_intermediate) calls.push_back(*request.quantize_intermediate);
  }
  context.warm_up(calls, scope.stream());
}

nlohmann::json explain_moe(const moe::LayerRequest& request, const StreamScope& scope) {
  const PreparedLayer& layer = prepared_layer(request, scope);
  return {{"gate_up", explanation(*request.gate_up.family, layer.gate_up.selection)},
          {"down", explanation(*request.down.family, layer.down.selection)}};
}

}  // namespace tilesweep
