#pragma once

#include <map>
#include <span>
#include <string_view>

#include "harness/harness.h"
#include "harness/layout.h"
#include "harness/routing.h"

namespace tilesweep {

std::string_view data_set_name(DataSet set);

// A call's inputs on the device, and the dense FP32 outputs that the reference makes of them.
struct TestData {
  Buffer memory;
  Buffer gathered_rows;
  Operands inputs;
  std::map<std::string_view, const float*> expected;  // By the output's name.
};

// `ends` has each group's end row. The work is left running on the harness's stream.
TestData make_test_data(Harness& harness, const Operation& operation, const Call& call, DataSet set,
                        std::span<const std::int32_t> ends);

}  // namespace tilesweep
