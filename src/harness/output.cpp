#include "harness/output.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace tilesweep {

GuardedOutput::GuardedOutput(Harness& harness, std::string name, const Extent& extent,
                             std::int64_t written_rows)
    : harness_(harness),
      name_(std::move(name)),
      extent_(extent),
      written_rows_(written_rows),
      memory_(harness.borrow(room_for(extent) + 2 * kGuardBytes)) {}

void GuardedOutput::poison() const {
  harness_.device().fill(memory_.get(), poison_byte(), room_for(extent_) + 2 * kGuardBytes,
                         harness_.stream());
}

void GuardedOutput::compare(const float* expected, const Tolerance& tolerance, bool checksum,
                            harness::Report* report) const {
  harness_.run(kCompareJob,
               harness::Compare{.output = matrix_at(extent_, data()),
                                .expected = expected,
                                .written_rows = written_rows_,
                                .guard = guard(),
                                .poison = poison_byte() * 0x01010101U,
                                .relative = static_cast<float>(tolerance.relative),
                                .absolute = static_cast<float>(tolerance.absolute),
                                .wants_checksum = checksum ? 1 : 0,
                                .report = report},
               extent_.rows * extent_.stride + guard());
}

std::optional<Mismatch> GuardedOutput::read_report(const harness::Report& report,
                                                   const harness::Report& first_run,
                                                   const float* expected) const {
  if (report.bad_count == 0) {
    if (std::ranges::equal(report.checksum, first_run.checksum)) return std::nullopt;
    return Mismatch{fmt::format("{} differs from one launch to the next", name_)};
  }
  const u64 low = ~report.first_bad[0];
  const u64 high = ~report.first_bad[1];
  const auto found = std::bit_cast<float>(static_cast<u32>(high << 16 | (low & 0xffffU)));
  const std::int64_t offset = static_cast<std::int64_t>(low >> 16) - guard();
  if (offset < 0) return Mismatch{fmt::format("{} was written before the start of {}", found, name_), true};

  const std::int64_t row = offset / extent_.stride;
  const std::int64_t column = offset % extent_.stride;
  if (row >= written_rows_ || column >= extent_.columns) {
    return Mismatch{fmt::format("{} was written to {}[{}, {}], past the end of its {} x {} elements", found,
                                name_, row, column, written_rows_, extent_.columns),
                    true};
  }
  float wanted = 0;
  harness_.device().copy(&wanted, expected + row * extent_.columns + column, sizeof wanted,
                         harness_.stream());
  return Mismatch{fmt::format("{}[{}, {}] is {}, expected {}; {} of {} elements are wrong", name_, row,
                              column, std::isnan(found) ? "unwritten or NaN" : fmt::to_string(found), wanted,
                              report.bad_count, written_rows_ * extent_.columns)};
}

}  // namespace tilesweep
