#include "report/labels.h"

#include <fmt/chrono.h>

#include <nlohmann/json.hpp>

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
