#include "export/family_results.h"

#include <algorithm>
#include <set>

#include "configs/table.h"

namespace tilesweep {

MeasuredPoint FamilyResults::usable_point(ProblemResults results) {
  std::vector<Measurement>& all = results.measurements;
  if (tuned_hash != kernel_hash)
    std::erase_if(all,
                  [this](const Measurement& one) { return !kernels->is_unchanged(one.config, tuned_hash); });
  if (kernels->leaves_any_out()) {
    const auto is_left_out = [this](const std::string& config) {
      return kernels->leaves_out(nlohmann::json::parse(config, nullptr, false));
    };
    std::erase_if(all, [&](const Measurement& one) { return is_left_out(one.config); });
    if (results.verdict && results.verdict->winner && is_left_out(*results.verdict->winner)) {
      const auto best = std::ranges::min_element(all, {}, [](const Measurement& one) {
        return std::tuple(one.status != Status::ok, one.method != Method::in_turn, one.time_us);
      });
      if (best != all.end() && best->method == Method::in_turn) results.verdict->winner = best->config;
    }
  }
  return measured_point(results, pool);
}

MeasuredPoint FamilyResults::in_full(const Database& database, const MeasuredPoint& point) {
  const Problem& problem = point.problem;
  MeasuredPoint full = point;
  if (!point.winner) return full;
  const TableShape shape = table_shape(problem.key);
  database.for_each({device_model(device), name, tuned_hash, problem.m, shape.n, shape.k, Detail::all},
                    [&](const Provenance& /*provenance*/, const ProblemResults& results) {
                      if (results.problem == problem) full = usable_point(results);
                    });
  return full;
}

FamilyResults read_family_results(const Database& database, const DeviceInfo& device,
                                  std::span<const Run> runs, bool bundled_only) {
  FamilyResults family{device, runs.front().family,
                       exported_kernels(database, device, runs.front(), bundled_only)};
  family.kernel_hash = family.kernels->hash();
  auto newest =
      std::ranges::find(runs, family.kernel_hash, [](const Run& run) { return run.provenance.kernel_hash; });
  if (newest == runs.end()) newest = runs.begin();
  family.tuned_hash = newest->provenance.kernel_hash;
  if (const auto vendor = family.kernels->vendor_default())
    family.vendor_default = family.pool.id(vendor->text());

  std::set<Problem> stale;
  Selection selection{device_model(device), family.name, family.tuned_hash};
  selection.detail = Detail::verdict;
  selection.stale = true;
  database.for_each(selection, [&](const Provenance& /*provenance*/, const ProblemResults& results) {
    stale.insert(results.problem);
  });

  selection.detail = Detail::decisive;
  selection.stale = false;
  database.for_each(selection, [&](const Provenance& provenance, const ProblemResults& results) {
    MeasuredPoint point = family.usable_point(results);
    const bool kernel_changed = family.tuned_hash != family.kernel_hash && !point.winner;
    if (!kernel_changed && provenance.device.driver == newest->provenance.device.driver &&
        provenance.device.compiler == newest->provenance.device.compiler) {
      stale.erase(results.problem);
      if (!point.winner) ++family.without_winner;
      if (point.effort == Effort::cut_short) ++family.cut_short;
    } else {
      // Its times no longer count, but the same code has still been seen to fail.
      stale.insert(results.problem);
      point = {.problem = results.problem, .faulty = point.faulty};
    }
    family.layers[table_shape(results.problem.key)].push_back(std::move(point));
  });
  family.stale.assign(stale.begin(), stale.end());
  return family;
}

}  // namespace tilesweep
