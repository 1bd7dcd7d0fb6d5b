#include "export/family_results.h"

#include <algorithm>
#include <set>

namespace tilesweep {
namespace {

// A user's kernel is known only from the database, so the version that was last tuned is the current one.
std::string current_hash(const Family* bundled, const Run& newest) {
  const std::string& arch = newest.provenance.device.arch;
  if (bundled == nullptr) return newest.provenance.kernel_hash;
  const bool runs =
      std::ranges::any_of(bundled->kernels, [&](const auto& kernel) { return kernel->runs_on(arch); });
  return runs ? bundled->hash(arch) : "none";
}

}  // namespace

MeasuredPoint FamilyResults::in_full(const Database& database, const MeasuredPoint& point) {
  const Problem& problem = point.problem;
  MeasuredPoint full = point;
  if (!point.winner) return full;
  database.for_each({device_model(device), name, kernel_hash, problem.m, problem.n, problem.k, Detail::all},
                    [&](const Provenance& /*provenance*/, const ProblemResults& results) {
                      if (results.problem == problem) full = measured_point(results, pool);
                    });
  return full;
}

FamilyResults read_family_results(const Database& database, const DeviceInfo& device,
                                  std::span<const Run> runs) {
  FamilyResults family{device, runs.front().family, find_family(runs.front().family)};
  family.kernel_hash = current_hash(family.bundled, runs.front());
  const auto newest =
      std::ranges::find(runs, family.kernel_hash, [](const Run& run) { return run.provenance.kernel_hash; });

  std::set<Problem> stale;
  Selection selection{device_model(device), family.name, family.kernel_hash};
  selection.detail = Detail::verdict;
  selection.stale = true;
  database.for_each(selection, [&](const Provenance& /*provenance*/, const ProblemResults& results) {
    stale.insert(results.problem);
  });

  selection.detail = Detail::decisive;
  selection.stale = false;
  database.for_each(selection, [&](const Provenance& provenance, const ProblemResults& results) {
    MeasuredPoint point = measured_point(results, family.pool);
    if (newest != runs.end() && provenance.device.driver == newest->provenance.device.driver &&
        provenance.device.compiler == newest->provenance.device.compiler) {
      stale.erase(results.problem);
      if (!point.winner) ++family.without_winner;
    } else {
      // Its times no longer count, but the same code has still been seen to fail.
      stale.insert(results.problem);
      point = {.problem = results.problem, .faulty = point.faulty};
    }
    family.layers[{results.problem.n, results.problem.k}].push_back(std::move(point));
  });
  family.stale.assign(stale.begin(), stale.end());
  return family;
}

}  // namespace tilesweep
