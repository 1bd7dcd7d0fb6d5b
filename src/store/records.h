#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "device/device_info.h"
#include "problem/problem.h"

namespace tilesweep {

enum class Status : std::uint8_t { ok, wrong, crash, timeout, compile_error, launch_error };

// How much care went into a time. Only times from one round in turn compare closely.
enum class Method : std::uint8_t {
  screened,  // A few launches on their own.
  in_turn,   // Many launches, alternating with the other finalists.
};

// The outcome of one config on one problem.
struct Measurement {
  std::string config;  // Config::text()
  Status status = Status::ok;
  double time_us = 0;  // The median, if the status is ok.
  double spread = 0;   // The samples' interquartile range over their median.
  int samples = 0;
  Method method = Method::screened;
  std::string log;  // Why it failed.
};

// How a log begins if something else ended the worker, as the end of a job or a lack of memory does.
inline constexpr std::string_view kEndedFromOutside = "ended from outside: ";

// Whether it failed through no fault of its config: for lack of disk space or memory, or by such a signal.
bool is_transient(const Measurement& measurement);
// Whether it was wrong or crashed, which rules its config out at every M.
inline bool is_fault(const Measurement& measurement) {
  return measurement.status == Status::wrong || measurement.status == Status::crash;
}

// How far a finished search went. A later one repeats it only to go further.
enum class Effort : std::uint8_t {
  compared,    // Only the winners of nearby M were compared, for export's sake.
  cut_short,   // The budget ran out.
  searched,    // The search ended by itself.
  exhaustive,  // Every candidate was measured.
};

// The decision on one problem.
struct Verdict {
  std::optional<std::string> winner;  // Config::text(), unless no candidate was right.
  Effort effort = Effort::searched;
  std::string vendor;  // The library timed in turn with the finalists, or empty.
  double vendor_us = 0;
  int sm_clock_mhz = 0;
  int memory_clock_mhz = 0;
  bool throttled = false;
  int other_processes = 0;
  // The winner's measurement when the verdict was recorded. The database fills these in.
  double winner_us = 0;
  double winner_spread = 0;
};

// What results depend on. They are current only while the device's model (architecture, SM count and memory),
// its driver, the compiler and the kernel hash are all the same.
struct Provenance {
  DeviceInfo device;
  std::string kernel_hash;  // Family::hash()
};

// A range of M over which candidates were compared. It belongs to the search at its top.
struct StoredBucket {
  std::int64_t low = 1;
  std::int64_t high = 1;  // The largest integer, if it has no end.
  bool adaptive = false;  // `tune` chose the range, and not the user.
};

// All that is stored about one problem under one provenance.
struct ProblemResults {
  Problem problem;
  std::vector<Measurement> measurements;  // One for each config.
  std::optional<Verdict> verdict;  // Absent while the search is unfinished, or if its winner failed since.
  std::vector<StoredBucket> buckets;
};

// The words that stand for these in the database and in output.
std::string_view status_name(Status status);
std::string_view method_name(Method method);
std::string_view effort_name(Effort effort);
// Their inverses. They throw UsageError.
Status parse_status(std::string_view name);
Method parse_method(std::string_view name);
Effort parse_effort(std::string_view name);

// The device whose model, name or architecture is `wanted`, or else contains it, in any letter case. An empty
// `wanted` picks the only device. Throws UsageError, with the choices, unless exactly one fits.
const DeviceInfo& choose_device(const std::vector<DeviceInfo>& devices, std::string_view wanted);

}  // namespace tilesweep
