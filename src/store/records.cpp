#include "store/records.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "problem/text.h"
#include "support/error.h"

namespace tilesweep {
namespace {

constexpr std::array<std::string_view, 6> kStatusNames{"ok",      "wrong",         "crash",
                                                       "timeout", "compile_error", "launch_error"};
constexpr std::array<std::string_view, 2> kMethodNames{"screened", "in_turn"};
// Databases and scripts know Effort::compared as "rivals".
constexpr std::array<std::string_view, 4> kEffortNames{"rivals", "cut_short", "searched", "exhaustive"};

template <typename Enum, std::size_t Count>
Enum parse_word(const std::array<std::string_view, Count>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw UsageError("'{}' is not one of {}", name, fmt::join(names, ", "));
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view status_name(Status status) { return kStatusNames.at(static_cast<std::size_t>(status)); }
std::string_view method_name(Method method) { return kMethodNames.at(static_cast<std::size_t>(method)); }
std::string_view effort_name(Effort effort) { return kEffortNames.at(static_cast<std::size_t>(effort)); }

Status parse_status(std::string_view name) { return parse_word<Status>(kStatusNames, name); }
Method parse_method(std::string_view name) { return parse_word<Method>(kMethodNames, name); }
Effort parse_effort(std::string_view name) { return parse_word<Effort>(kEffortNames, name); }

bool is_transient(const Measurement& measurement) {
  // A compiler has one exit status for every failure, so only its log tells.
  constexpr auto kCauses = std::to_array<std::string_view>(
      {kEndedFromOutside, "No space left on device", "Disk quota exceeded", "File too large",
       "File size limit exceeded", "Read-only file system", "Input/output error",
       "Cannot create temporary file", "Too many open files", "Resource temporarily unavailable",
       "Cannot allocate memory", "out of memory", "memory exhausted", "bad_alloc", "Killed", "Terminated"});
  return measurement.status != Status::ok && !is_fault(measurement) &&
         std::ranges::any_of(kCauses, [&](std::string_view cause) {
           return measurement.log.find(cause) != std::string::npos;
         });
}

const DeviceInfo& choose_device(const std::vector<DeviceInfo>& devices, std::string_view wanted) {
  if (devices.empty()) throw UsageError("the database holds no results");
  std::vector<const DeviceInfo*> whole;
  std::vector<const DeviceInfo*> partial;
  std::vector<std::string> choices;
  for (const DeviceInfo& device : devices) {
    const std::array names{device_model(device), device.name, device.arch};
    const auto holds = [&](const std::string& name) {
      return lower_case(name).find(lower_case(wanted)) != std::string::npos;
    };
    const auto equals = [&](const std::string& name) { return name.size() == wanted.size() && holds(name); };
    if (!wanted.empty() && std::ranges::any_of(names, equals)) whole.push_back(&device);
    if (std::ranges::any_of(names, holds)) partial.push_back(&device);
    choices.push_back(fmt::format("{} ({})", names[0], device.name));
  }
  const auto& fitting = whole.empty() ? partial : whole;
  if (fitting.size() == 1) return *fitting.front();
  if (wanted.empty()) throw UsageError("choose a device with --device: {}", fmt::join(choices, ", "));
  throw UsageError("{} device matches '{}'; the database has {}", fitting.empty() ? "no" : "more than one",
                   wanted, fmt::join(choices, ", "));
}

}  // namespace tilesweep
