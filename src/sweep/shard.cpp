#include "sweep/shard.h"

#include <algorithm>
#include <map>
#include <queue>
#include <set>

#include "problem/columns.h"
#include "sweep/layers.h"

namespace tilesweep {
namespace {

// About the milliseconds that a search takes on a current GPU. They are whole, so that sums ignore order.
std::int64_t search_cost(const Problem& problem, std::int64_t m) {
  constexpr double kFixed = 200;
  constexpr double kProductsPerMs = 1.5e9;
  constexpr double kRowsPerWeightRead = 200;
  const TableShape shape = table_shape(problem.key);
  const double weights =
      static_cast<double>(problem.rows_per_m()) * static_cast<double>(shape.n) * static_cast<double>(shape.k);
  const double products = weights * std::max(static_cast<double>(m), kRowsPerWeightRead);
  return static_cast<std::int64_t>(kFixed + std::min(products / kProductsPerMs, 1e9));
}

}  // namespace

Workload shard_of(Workload workload, std::size_t index, std::size_t count) {
  std::map<TableShape, std::int64_t> costs;
  for (const Problem& problem : workload.problems)
    costs[table_shape(problem.key)] += search_cost(problem, problem.m);
  for (const Problem& layer : workload.layers) {
    for (const LayerBucket& bucket : initial_buckets(layer, {})) {
      costs[table_shape(layer.key)] += 2 * search_cost(layer, bucket.top);
    }
  }
  std::vector<std::pair<TableShape, std::int64_t>> costliest_first(costs.begin(), costs.end());
  std::ranges::stable_sort(costliest_first, std::greater(), [](const auto& entry) { return entry.second; });

  // Each goes to the part with the least so far.
  using Load = std::pair<std::int64_t, std::size_t>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> parts;
  for (std::size_t part = 0; part < std::min(count, costs.size()); ++part) parts.emplace(0, part);
  std::set<TableShape> mine;
  for (const auto& [shape, cost] : costliest_first) {
    const auto [load, part] = parts.top();
    parts.pop();
    parts.emplace(load + cost, part);
    if (part == index) mine.insert(shape);
  }
  for (std::vector<Problem>* list : {&workload.problems, &workload.layers}) {
    std::erase_if(*list, [&](const Problem& problem) { return !mine.contains(table_shape(problem.key)); });
  }
  return workload;
}

}  // namespace tilesweep
