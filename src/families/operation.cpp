#include "families/operation.h"

#include "families/kernel.h"

namespace tilesweep {

Call Operation::call_for(const Problem& problem) const {
  Call call;
  fields().write_to(problem.key, call);
  call.m = problem.m * call.rows_per_m();
  set_dense_strides(call);
  return call;
}

Work Operation::work(const Call& call) const {
  Work work;
  for (const Operand& operand : operands(call)) {
    if (operand.is_matrix()) work.bytes += operand.extent.approximate_bytes();
  }
  return work;
}

const Reference& Operation::reference() const {
  throw Error("tilesweep has no reference for this operation");
}

std::vector<ProblemKey::Field> Operation::fields_of_extents(std::int64_t n, std::int64_t k) const {
  if (fields().has(kFieldN)) return {{kFieldN, std::to_string(n)}, {kFieldK, std::to_string(k)}};
  if (n > 1) throw UsageError("it has no N: leave that out, or make it 1");
  return {{kFieldK, std::to_string(k)}};
}

std::variant<Shape, std::string> Operation::shape_at(const ModelLayer& /*layer*/) const {
  return "a model does not give this family's sizes; use --nk";
}

std::vector<std::unique_ptr<Plan>> Operation::vendor_plans(const DeviceInfo&, const Call&, int) const {
  return {};
}

}  // namespace tilesweep
