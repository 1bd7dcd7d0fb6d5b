#include "families/work.h"

#include "families/family.h"
#include "problem/columns.h"

namespace tilesweep {

Work work_of(const Problem& problem) {
  const Family* const bundled = find_family(problem.family);
  const bool is_product = problem.key.find(kFieldN) && table_shape(problem.key).other_fields.empty();
  if (bundled == nullptr && !is_product) return {};
  const Operation& operation = *(bundled != nullptr ? *bundled : default_family()).operation;
  return operation.work(operation.call_for(problem));
}

}  // namespace tilesweep
