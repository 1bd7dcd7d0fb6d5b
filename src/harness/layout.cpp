#include "harness/layout.h"

#include <cmath>
#include <numbers>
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

std::vector<std::int32_t> uneven_routing(std::int64_t rows, std::int64_t groups) {
  std::vector<double> shares(groups);
  for (std::int64_t group = 0; group < groups; ++group) {
    // Multiples of the golden ratio spread evenly over (0, 1) in no visible order.
    const double position = std::fmod(static_cast<double>(group + 1) * std::numbers::phi, 1.0);
    shares[group] = group % 16 == 2 ? 0 : 0.25 - std::log(position);
  }
  std::partial_sum(shares.begin(), shares.end(), shares.begin());
  std::vector<std::int32_t> ends;
  ends.reserve(shares.size());
  for (const double share : shares) {
    ends.push_back(
        static_cast<std::int32_t>(std::llround(share / shares.back() * static_cast<double>(rows))));
  }
  return ends;
}

}  // namespace tilesweep
