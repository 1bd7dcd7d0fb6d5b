// Checks an output element by element, on the device.
#pragma once

#include "kernels/harness/portable.h"

namespace tilesweep::harness {

template <typename Element>
TS_INLINE u32 raw_bits(Element element) {
  return element.bits;
}
TS_INLINE u32 raw_bits(float element) { return float_bits(element); }
TS_INLINE u32 raw_bits(i8 element) { return static_cast<u8>(element); }

template <typename Element>
TS_INLINE void compare_elements(const Compare& job, const Element* data) {
  const Matrix& output = job.output;
  const u32 poison = job.poison >> (32 - 8 * sizeof(Element));
  u64 bad_count = 0;
  u64 checksum = 0;
  const auto note_bad = [&](i64 offset) {
    if (bad_count++ != 0) return;  // A thread meets its positions in ascending order.
    const u64 position = static_cast<u64>(offset + job.guard) << 16;
    const u32 found = float_bits(to_float(data[offset]));
    atomic_max(&job.report->first_bad[0], ~(position | (found & 0xffffU)));
    atomic_max(&job.report->first_bad[1], ~(position | (found >> 16)));
  };
  const auto check_guard = [&](i64 start) {
    for (i64 i = global_thread(); i < job.guard; i += thread_count()) {
      if (raw_bits(data[start + i]) != poison) note_bad(start + i);
    }
  };

  check_guard(-job.guard);
  for_each_cell(output.rows, output.stride, [&](i64 row, i64 column) {
    const i64 offset = row * output.stride + column;
    const Element element = data[offset];
    bool right = raw_bits(element) == poison;
    if (row < job.written_rows && column < output.columns) {
      const float expected = job.expected[row * output.columns + column];
      right = magnitude(to_float(element) - expected) <= job.relative * magnitude(expected) + job.absolute;
    }
    if (!right) note_bad(offset);
    if (job.wants_checksum != 0) checksum += scramble(scramble(static_cast<u32>(offset)) + raw_bits(element));
  });
  check_guard(output.rows * output.stride);

  if (bad_count != 0) atomic_add(&job.report->bad_count, bad_count);
  if (checksum != 0) atomic_add(&job.report->checksum[thread_index() % kChecksumLanes], checksum);
}

TS_INLINE void run(const Compare& job) {
  if (job.output.type == DType::int8) return compare_elements(job, static_cast<const i8*>(job.output.data));
  with_elements(job.output, [&](auto* data) { compare_elements(job, data); });
}

}  // namespace tilesweep::harness
