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

  void* data() const { return memory_.get() + kGuardBytes + extent_.skew(); }
  // Fills it and the guards with a value that no right result has.
  void poison() const;
  // Starts a comparison. Both pointers are to device memory.
  void compare(const float* expected, const Tolerance& tolerance, bool checksum,
               harness::Report* report) const;
  // Reads a comparison's report, beside that of the first run on the same data.
  std::optional<Mismatch> judge(const harness::Report& report, const harness::Report& first_run,
                                const float* expected) const;

 private:
  std::uint8_t poison_byte() const { return extent_.dtype == DType::int8 ? 0x80 : 0xff; }
  std::int64_t guard() const { return static_cast<std::int64_t>(kGuardBytes) / dtype_bytes(extent_.dtype); }

  Harness& harness_;
  std::string name_;
  Extent extent_;
  std::int64_t written_rows_;
  Buffer memory_;
};

}  // namespace tilesweep
