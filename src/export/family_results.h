#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "export/exported_kernels.h"
#include "export/points.h"
#include "problem/columns.h"
#include "store/database.h"

namespace tilesweep {

// The results of one family on one device.
struct FamilyResults {
  DeviceInfo device;
  std::string name;
  std::shared_ptr<const ExportedKernels> kernels;
  std::string kernel_hash;  // Of today's kernels.
  std::string tuned_hash;   // What the results are stored under. Some of its kernels may have changed.
  std::optional<ConfigId> vendor_default;

  ConfigPool pool;
  // The current results by table, each in order of M. They hold only the finalists and the failures.
  std::map<TableShape, std::vector<MeasuredPoint>> layers;
  // The problems that were tuned only under another kernel, driver or compiler.
  std::vector<Problem> stale;
  std::size_t without_winner = 0;  // The current problems whose search is unfinished or found nothing right.
  std::size_t cut_short = 0;       // Those that have a winner, but whose search ran out of time.

  Library library() const { return FamilyName::parse(name).library; }
  const ShapeConstraints* constraints() const { return kernels->constraints(); }
  // The same point with the screened configs too, which are most of a database and so read only on demand.
  MeasuredPoint in_full(const Database& database, const MeasuredPoint& point);
  // The results without those of a kernel that has changed or is left out.
  MeasuredPoint usable_point(ProblemResults results);
};

// `runs` are those of one family on `device`, newest first.
FamilyResults read_family_results(const Database& database, const DeviceInfo& device,
                                  std::span<const Run> runs, bool bundled_only);

}  // namespace tilesweep
