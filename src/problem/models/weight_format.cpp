#include "problem/models/weight_format.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "problem/models/config.h"
#include "problem/text.h"

namespace tilesweep {
namespace {

using nlohmann::json;

WeightFormat fp8_with_blocks(const json& block_size) {
  if (block_size.is_null()) return WeightFormat::fp8_row;
  return block_size == json{kFp8Block, kFp8Block} ? WeightFormat::fp8_block : WeightFormat::other;
}

WeightFormat fp4_with_groups(const json& group_size) {
  if (group_size == 16) return WeightFormat::nvfp4;
  return group_size == 32 ? WeightFormat::mxfp4 : WeightFormat::other;
}

// A size of -1 stands for a whole row, and so does none unless the format has a usual one.
WeightScheme int4_with_groups(const json& group_size, bool zero_points, std::int64_t usual_size = 0) {
  if (!group_size.is_null() && !group_size.is_number_integer()) return WeightFormat::other;
  WeightScheme scheme(WeightFormat::int4);
  scheme.group_size =
      group_size.is_null() ? usual_size : std::max<std::int64_t>(group_size.get<std::int64_t>(), 0);
  scheme.zero_points = zero_points;
  return scheme;
}

void set_int4_fields(const WeightScheme& scheme, Shape& shape) {
  const std::int64_t size = scheme.group_size == 0 ? shape.k : scheme.group_size;
  const bool is_listed = std::ranges::count(kInt4Groups, size) > 0;
  if (!is_listed && size != shape.k) {
    shape.unservable = fmt::format("no family takes INT4 weights in groups of {}", size);
    return;
  }
  shape.family = fmt::format(" {}={} {}={}", kFieldGroupSize, is_listed ? std::to_string(size) : kWholeRow,
                             kFieldZeroPoints, scheme.zero_points);
}

}  // namespace

void apply_weight_scheme(const WeightScheme& scheme, Shape& shape) {
  using enum WeightFormat;
  // A format that a family computes has that family's inputs, and any other a reason.
  static const std::map<WeightFormat, std::pair<Inputs, std::string_view>> outcomes{
      {unstated, {Inputs::unstated, ""}},
      {unquantized, {Inputs::unscaled, ""}},
      {fp8_row, {Inputs::fp8_row_scaled, ""}},
      {fp8_block, {Inputs::fp8_block_scaled, ""}},
      {int4, {Inputs::int4, ""}},
      {mxfp4, {Inputs::mxfp4, ""}},
      {nvfp4, {Inputs::nvfp4, ""}},
      {mixed, {Inputs::unstated, "its parts are quantised differently, so a server cannot fuse them"}},
      {other, {Inputs::unstated, "no family computes its quantisation"}}};
  std::tie(shape.inputs, shape.unservable) = outcomes.at(scheme.format);
  if (scheme.format == int4) set_int4_fields(scheme, shape);
}

WeightScheme compressed_tensors_format(const json& group) {
  const auto is = [](const json& operand, const char* type, int bits) {
    return member_of(operand, "type") == type && member_of(operand, "num_bits") == bits;
  };
  const json& weights = member_of(group, "weights");
  const json& activations = member_of(group, "input_activations");
  const json& group_size = member_of(weights, "group_size");
  if (weights.is_null()) return WeightFormat::unquantized;
  if (is(weights, "float", 4)) return fp4_with_groups(group_size);
  if (is(weights, "int", 4) && activations.is_null())
    return int4_with_groups(group_size, member_of(weights, "symmetric") == false);
  if (is(weights, "float", 8) && is(activations, "float", 8) && (group_size.is_null() || group_size == -1)) {
    const json& blocks = member_of(weights, "block_structure");
    return blocks == "128x128" ? WeightFormat::fp8_block : fp8_with_blocks(blocks);
  }
  return WeightFormat::other;
}

WeightScheme quark_format(const json& scheme) {
  const json& weights = member_of(scheme, "weight");
  const json& type = member_of(weights, "dtype");
  const json& activation_type = member_of(member_of(scheme, "input_tensors"), "dtype");
  if (weights.is_null()) return WeightFormat::unquantized;
  if (type == "fp4") return fp4_with_groups(member_of(weights, "group_size"));
  if ((type == "int4" || type == "uint4") && activation_type.is_null())
    return int4_with_groups(member_of(weights, "group_size"), member_of(weights, "symmetric") == false);
  if (type == "fp8_e4m3" && activation_type == type && member_of(weights, "qscheme") != "per_group") {
    return fp8_with_blocks(member_of(weights, "block_size"));
  }
  return WeightFormat::other;
}

WeightScheme named_format(const json& name, const json& settings) {
  using enum WeightFormat;
  static const std::map<std::string, WeightFormat> formats{
      {"fp8", fp8_row},         {"fbgemm_fp8", fp8_row},
      {"fp8_dynamic", fp8_row}, {"fp8_per_channel_per_token", fp8_row},
      {"fp8_block", fp8_block}, {"fp8_pb_wo", fp8_block},
      {"w4a16", int4},          {"w4a16_awq", int4},
      {"mxfp4", mxfp4},         {"nvfp4", nvfp4},
      {"w4a16_nvfp4", nvfp4},   {"w4a16_asym", int4},
      {"mxfp4a16", mxfp4},      {"nvfp4a16", nvfp4}};
  const auto found = formats.find(name.is_string() ? lower_case(name.get<std::string>()) : "");
  if (found == formats.end()) return other;
  if (found->second != int4) return found->second;
  const bool zero_points = found->first == "w4a16_asym" || member_of(settings, "has_zero_point") == true;
  return int4_with_groups(member_of(settings, "group_size"), zero_points, kInt4Groups.front());
}

WeightScheme method_format(const json& config) {
  const json& method = member_of(config, "quant_method");
  if (method == "fp8") return fp8_with_blocks(member_of(config, "weight_block_size"));
  if (method == "awq" || method == "gptq" || method == "auto-round") {
    if (member_of(config, "bits") != 4) return WeightFormat::other;
    const bool zero_points =
        method == "awq" ? member_of(config, "zero_point") != false : member_of(config, "sym") == false;
    return int4_with_groups(member_of(config, "group_size"), zero_points, kInt4Groups.front());
  }
  if (!config.contains("quant_algo")) return named_format(method, config);
  // ModelOpt names no algorithm where it has quantised only the KV cache.
  return config["quant_algo"].is_null() ? WeightFormat::unquantized
                                        : named_format(config["quant_algo"], config);
}

}  // namespace tilesweep
