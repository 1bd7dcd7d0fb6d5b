// What a worker and its parent say to each other: MessagePack objects, each after its length.
//
// A request names its "op". The worker answers with any number of {"stage", "expected_seconds"} notes, which
// say what a crash or a hang from then on is charged to, and then with one reply. docs/architecture.md lists
// the members of each.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "device/compiler.h"
#include "device/device.h"
#include "harness/stopwatch.h"
#include "store/records.h"

namespace tilesweep {

inline constexpr const char* kWorkerCommand = "worker";
inline constexpr const char* kWorkerKernelOption = "--kernel";  // It names a manifest.

// How often `confirm` runs a candidate on the same data.
inline constexpr int kConfirmingRuns = 3;
// Launches may take this many times as long as expected before they count as hung.
inline constexpr double kTimeoutFactor = 4;

enum class WorkerOp : std::uint8_t { discover, compile, open, screen, confirm, time_in_turn };

enum class Stage : std::uint8_t {
  setup,  // The harness or the vendor's library is at work, so a failure is no candidate's.
  load,   // A candidate is being compiled or loaded.
  run,    // A candidate is being launched. The note's "expected_seconds" add to the limit on a launch.
};

// How a candidate did in one step.
struct Attempt {
  Status status = Status::ok;
  Timing timing;
  std::string log;
};

// A round in turn.
struct RoundResult {
  std::vector<Timing> timings;
  std::string vendor;  // Empty if it took no part.
  double vendor_us = 0;
  std::string vendor_fault;  // Why its output was refused.
  DeviceConditions conditions;
};

inline void to_json(nlohmann::json& json, const ProblemKey& key) { json = key.text(); }
inline void from_json(const nlohmann::json& json, ProblemKey& key) {
  key = ProblemKey::parse(json.get<std::string>());
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Problem, family, m, key)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Program, text, entry, headers)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceInfo, id, backend, name, arch, uuid, sm_count, cache_bytes,
                                   memory_bytes, memory_gbps, driver, compiler, shared_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Discovery, backend, devices, problem)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceConditions, sm_clock_mhz, memory_clock_mhz, throttled,
                                   other_processes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timing, us, spread, samples)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Attempt, status, timing, log)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RoundResult, timings, vendor, vendor_us, vendor_fault, conditions)

std::string encode_message(const nlohmann::json& message);
// Removes the first message from `bytes`, if all of it has arrived.
std::optional<nlohmann::json> take_message(std::string& bytes);

}  // namespace tilesweep
