#pragma once

#include <span>
#include <string_view>

#include "harness/harness.h"
#include "harness/layout.h"

namespace tilesweep {

enum class DataSet : std::uint8_t {
  exact,     // Small integers, compared exactly. Any one dropped term shows.
  random,    // Centred on zero.
  positive,  // Shows sums that are kept in too few bits.
  vendor,    // Random, but with equal block scales, and it allows partial sums in the output's type.
};

std::string_view data_set_name(DataSet set);

// An element is right if it is within `relative` times its expected value, plus `absolute`, of that value.
struct Tolerance {
  double relative = 0;
  double absolute = 0;
};

Tolerance tolerance_of(const Operation& operation, const Call& call, DataSet set);

// A call's inputs on the device, and the dense FP32 outputs that the reference makes of them.
struct TestData {
  Buffer memory;
  Operands inputs;
  float* expected = nullptr;
  float* expected_scales = nullptr;
};

// `ends` has each group's end row. The work is left running on the harness's stream.
TestData make_test_data(Harness& harness, const Operation& operation, const Call& call, DataSet set,
                        std::span<const std::int32_t> ends);

}  // namespace tilesweep
