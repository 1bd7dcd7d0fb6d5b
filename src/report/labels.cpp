#include "report/labels.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "problem/text.h"

namespace tilesweep {

std::string variant_text(const Problem& problem) {
  const ProblemVariant variant = problem_variant(problem.key);
  return fmt::format("{}{}{}{}", family_text(problem), variant.dtype.empty() ? "" : " ", variant.dtype,
                     variant.bias ? " with bias" : "");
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

nlohmann::json problem_json(const Problem& problem) {
  const TableShape shape = table_shape(problem.key);
  const ProblemVariant variant = problem_variant(problem.key);
  nlohmann::json json{
      {"family", problem.family}, {"dtype", variant.dtype}, {"m", problem.m}, {"n", shape.n}, {"k", shape.k},
      {"groups", variant.groups}, {"bias", variant.bias}};
  for (const ProblemKey::Field& field : variant.other_fields.fields())
    json["fields"][field.name] =
        field.integer() ? nlohmann::json(*field.integer()) : nlohmann::json(field.value);
  return json;
}

nlohmann::json problem_json(const DeviceInfo& device, const Problem& problem) {
  nlohmann::json json = problem_json(problem);
  json.update({{"device", device.name}, {"model", device_model(device)}});
  return json;
}

std::string json_text(const nlohmann::json& value, int indent) {
  return value.dump(indent, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace tilesweep
