#include "families/workload.h"

#include "families/family.h"
#include "problem/extents.h"

namespace tilesweep {

Workload resolve_workload(const WorkloadRequest& request, const Family* own_family) {
  const Family& family = own_family ? *own_family : family_named(request.family.value_or("GEMM-A16W16"));
  Problem problem{.family = family.name,
                  .dtype = request.dtype ? parse_dtype(*request.dtype) : family.dtypes.front(),
                  .groups = parse_extent(request.groups.value_or("1"), "--groups"),
                  .bias = request.bias};
  Workload workload;
  for (const std::string& text : request.shape) {
    const auto extents = parse_extents(text, "MNK");
    problem.m = extents[0], problem.n = extents[1], problem.k = extents[2];
    workload.problems.push_back(problem);
  }
  for (const std::string& text : request.nk) {
    const auto extents = parse_extents(text, "NK");
    problem.m = 0, problem.n = extents[0], problem.k = extents[1];
    if (request.m.empty()) workload.layers.push_back(problem);
    for (const std::string& m : request.m) {
      problem.m = parse_extent(m, "--m");
      workload.problems.push_back(problem);
    }
  }
  return workload;
}

}  // namespace tilesweep
