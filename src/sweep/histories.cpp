#include "sweep/histories.h"

#include <algorithm>

#include "harness/testbed.h"

namespace tilesweep {
namespace {

// The rest is for the driver, the eviction buffer and the vendor's library.
constexpr double kUsableMemory = 0.9;

// Empty if the device has room for the problem.
std::string lack_of_memory(const SearchHistory& history) {
  const double needed = testbed_bytes(*history.subject().family->operation, history.call());
  const auto memory = static_cast<double>(history.subject().provenance.device.memory_bytes);
  if (needed <= kUsableMemory * memory) return {};
  return fmt::format("tuning it needs {:.4g} GB of memory, and the device has {:.4g} GB", needed / 1e9,
                     memory / 1e9);
}

}  // namespace

Histories::Histories(const TuneRequest& request, Database& database, DeviceInfo device)
    : request_(request), database_(database), device_(std::move(device)) {
  const ShapeConstraints* const constraints = request.kernels->constraints();
  if (constraints == nullptr || !constraints->depends_on_shape()) return;
  shape_constraints_ = constraints;
  constrained_layers_.insert(request.workload.layers.begin(), request.workload.layers.end());
}

Provenance Histories::provenance_of(const Problem& problem) const {
  return {device_, request_.family_of(problem).hash(device_.arch)};
}

Subject Histories::subject_for(const Problem& problem) const {
  const Family& family = request_.family_of(problem);
  Subject subject{&family,
                  problem,
                  family.call_for(problem),
                  provenance_of(problem),
                  shape_constraints_,
                  {problem.m, problem.m}};

  if (!constrained_layers_.contains(with_m(problem, 0))) return subject;
  // The search at a bucket's top is for a config that can serve all of it.
  for (const auto& [range, top] : initial_buckets(problem, request_.buckets)) {
    if (top == problem.m && subject.constraints->allows_any(problem, range)) subject.serves = range;
  }
  return subject;
}

SearchHistory& Histories::of(const Problem& problem) {
  const std::lock_guard lock(mutex_);
  if (const auto known = histories_.find(problem); known != histories_.end()) return known->second;
  SearchHistory& history = histories_.try_emplace(problem, database_, subject_for(problem)).first->second;
  history.failure = lack_of_memory(history);
  return history;
}

const SearchHistory* Histories::find(const Problem& problem) const {
  const auto known = histories_.find(problem);
  return known == histories_.end() ? nullptr : &known->second;
}

void Histories::for_each_of_layer(const Problem& layer, Detail detail,
                                  const std::function<void(const ProblemResults&)>& visit) const {
  const TableShape shape = table_shape(layer.key);
  database_.for_each(
      {device_model(device_), layer.family, provenance_of(layer).kernel_hash, 0, shape.n, shape.k, detail},
      [&](const Provenance& /*provenance*/, const ProblemResults& results) {
        if (table_shape(results.problem.key) == shape) visit(results);
      });
}

std::string failure_of(const SearchHistory& history) {
  if (!history.failure.empty() || !history.verdict() || history.verdict()->winner) return history.failure;
  const std::vector<Measurement>& all = history.measurements();
  if (all.empty() || !history.leaders(1).empty()) return {};
  return fmt::format("none of {} configs is right; {}, for one, has the status {}: {}", all.size(),
                     all[0].config, status_name(all[0].status), all[0].log);
}

}  // namespace tilesweep
