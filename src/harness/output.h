#pragma once

#include <optional>
#include <string>

#include "harness/test_data.h"

namespace tilesweep {

// Why an output is wrong.
struct Mismatch {
  std::string log;
  bool stray_write = false;  // The kernel wrote outside it, and so may have damaged other memory.
};

// An output on the device, between two guard bands.
class GuardedOutput {
 public:
  // Rows from `written_rows` on must stay unwritten.
  GuardedOutput(Harness& harness, std::string name, const Extent& extent, std::int64_t written_rows);

  const std::string& name() const { return name_; }
  void* data() const { return memory_.get() + kGuardBytes + skew_of(extent_); }
  // Fills it and the guards with a value that no right result has.
  void poison() const;
  // Starts a comparison. Both pointers are to device memory.
  void compare(const float* expected, const Tolerance& tolerance, bool checksum,
               harness::Report* report) const;
  // What a comparison found wrong, or else whether its checksum differs from the first run's on the same
  // data.
  std::optional<Mismatch> read_report(const harness::Report& report, const harness::Report& first_run,
                                      const float* expected) const;

 private:
  std::uint8_t poison_byte() const { return extent_.dtype == DType::int8 ? 0x80 : 0xff; }
  std::int64_t guard() const {
    return static_cast<std::int64_t>(kGuardBytes) * 8 / dtype_bits(extent_.dtype);
  }

  Harness& harness_;
  std::string name_;
  Extent extent_;
  std::int64_t written_rows_;
  Buffer memory_;
};

}  // namespace tilesweep
