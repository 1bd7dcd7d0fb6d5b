#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>

#include "problem/columns.h"
#include "store/records.h"

namespace tilesweep {

// All of a problem but its shape: "GEMM-A16W16 bf16", or "GEMM-A8W8 fp16 with bias".
std::string variant_text(const Problem& problem);

// "2027-01-02 08:15 UTC" for microseconds since 1970.
std::string time_text(std::int64_t microseconds);

// A compiler's identity without its flags.
std::string compiler_text(const DeviceInfo& device);

// A kernel hash with a few digits for each kernel: "hopper:3f1c9a0e,portable:02468ace".
std::string kernel_hash_text(const std::string& hash);

// {"family", "dtype", "m", "n", "k", "groups", "bias"}, and an object "fields" if the key has others.
nlohmann::json problem_json(const Problem& problem);
// The same with "device" and "model".
nlohmann::json problem_json(const DeviceInfo& device, const Problem& problem);

// JSON text in which bytes that are not UTF-8 are replaced.
std::string json_text(const nlohmann::json& value, int indent = -1);

}  // namespace tilesweep
