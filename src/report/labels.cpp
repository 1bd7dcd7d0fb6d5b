#include "report/labels.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "problem/text.h"

namespace tilesweep {

std::string variant_text(const Problem& problem) {
  return fmt::format("{} {}{}", problem.family, dtype_name(problem.dtype), problem.bias ? " with bias" : "");
}

std::string time_text(std::int64_t microseconds) {
  return fmt::format("{:%Y-%m-%d %H:%M} UTC",
                     fmt::gmtime(static_cast<std::time_t>(microseconds / 1'000'000)));
}

std::string compiler_text(const DeviceInfo& device) {
  return device.compiler.substr(0, device.compiler.find(" -"));
}

std::string kernel_hash_text(const std::string& hash) {
  constexpr std::size_t kDigits = 8;
  std::vector<std::string_view> entries = split_at(hash, ",");
  for (std::string_view& entry : entries) entry = entry.substr(0, entry.find(':') + 1 + kDigits);
  return fmt::to_string(fmt::join(entries, ","));
}

nlohmann::json problem_json(const DeviceInfo& device, const Problem& problem) {
  return {{"device", device.name},    {"model", device_model(device)},
          {"family", problem.family}, {"dtype", dtype_name(problem.dtype)},
          {"m", problem.m},           {"n", problem.n},
          {"k", problem.k},           {"groups", problem.groups},
          {"bias", problem.bias}};
}

std::string json_text(const nlohmann::json& value, int indent) {
  return value.dump(indent, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace tilesweep
