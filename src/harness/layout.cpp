#include "harness/layout.h"

#include <numeric>

namespace tilesweep {
Extent padded_extent(const Operand& operand) {
  const Extent& extent = operand.extent;
  if (operand.role != Operand::Role::scale) return extent;
  return Extent::dense(round_up(extent.rows, 4), round_up(extent.columns, 4), extent.dtype);
}

std::size_t rotation_step(const Operand& operand) {
  if (!operand.is_packed()) return room_for(padded_extent(operand));
  constexpr std::size_t kAllocationAlignment = 256;
  return round_up(operand.extent.bytes(), std::lcm(kAllocationAlignment, operand.packing.record_bytes()));
}

double testbed_bytes(const Operation& operation, const Call& call) {
  double bytes = 0;
  for (const Operand& operand : operation.operands(call)) {
    if (operand.role == Operand::Role::scratch) bytes += 3 * operand.extent.approximate_bytes();
    if (!operand.is_matrix()) continue;
    Extent expected = operand.extent;
    expected.dtype = DType::fp32;
    // An input exists for three data sets and for timing, and an output beside each set's expected values.
    const double own = operand.extent.approximate_bytes();
    bytes += operand.is_output() ? own + 3 * expected.approximate_bytes() : 4 * own;
  }
  return bytes;
}

}  // namespace tilesweep
