#include "families/tunable/operation.h"

#include <algorithm>
#include <utility>

#include "configs/nearest/nearest_name.h"
#include "families/family.h"

namespace tilesweep::tunable {
namespace {

std::string setting_text(const nlohmann::json& value) {
  return value.is_string() ? value.get<std::string>() : value.dump();
}

// `given` is null if the field is required, and otherwise its default or a list of choices.
KeyField declared_field(const std::string& name, const nlohmann::json& given) {
  KeyField field{.name = name, .takes = KeyField::Takes::numbers_or_words};
  if (given.is_null()) return field;
  field.default_value = field.checked(setting_text(given.is_array() ? given.at(0) : given));
  if (given.is_number_integer()) field.takes = KeyField::Takes::whole_numbers;
  std::vector<std::string> choices;
  if (given.is_boolean()) choices = {"false", "true"};
  for (std::size_t i = 0; given.is_array() && i < given.size(); ++i)
    choices.push_back(field.checked(setting_text(given[i])));
  field.choices = std::move(choices);
  return field;
}

}  // namespace

KeyFields key_fields(const nlohmann::json& declared, std::span<const std::string> settings) {
  std::vector<KeyField> fields{
      {kFieldN},
      {kFieldK},
      KeyField::dtype({DType::bf16, DType::fp16, DType::fp32, DType::fp8, DType::int8})};
  const auto add = [&fields](KeyField field) {
    if (field.name == kFieldGroups) field.takes = KeyField::Takes::extents;
    if (field.name == "M" || field.name == "m" || field.name == "n" || field.name == "k")
      throw UsageError("{} comes from the shape", field.name);
    if (std::ranges::count(fields, field.name, &KeyField::name) == 0) fields.push_back(std::move(field));
  };
  try {
    for (const auto& item : declared.items()) {
      KeyField field = declared_field(item.key(), item.value());
      if (field.name == kFieldN || field.name == kFieldK)
        throw UsageError("{} comes from the shape", field.name);
      if (field.name != kFieldDType) {
        add(std::move(field));
      } else if (field.choices.empty()) {
        fields[2].default_value = field.default_value.empty() ? "" : fields[2].checked(field.default_value);
      } else {
        fields[2] = std::move(field);
      }
    }
    if (!declared.is_null()) return KeyFields(std::move(fields));
  } catch (const UsageError& error) {
    throw UsageError("fields: {}", error.what());
  }
  try {
    add(KeyField::option(kFieldBias, {"false", "true"}));
    for (const std::string& setting : settings)
      add(declared_field(ProblemKey::Field::parse(setting).name, {}));
  } catch (const UsageError& error) {
    throw UsageError("--set: {}", error.what());
  }
  return KeyFields(std::move(fields));
}

TunableOperation::TunableOperation(KeyFields fields, std::string_view weights)
    : Operation({.fields = std::move(fields)}),
      inputs_(weights == "16_bit"      ? Inputs::unscaled
              : weights == "fp8_row"   ? Inputs::fp8_row_scaled
              : weights == "fp8_block" ? Inputs::fp8_block_scaled
                                       : Inputs::unstated) {}

bool TunableOperation::takes(Inputs inputs) const {
  if (is_four_bit(inputs)) return false;
  if (inputs == Inputs::fp8) return inputs_ != Inputs::unscaled;
  return inputs_ == Inputs::unstated || inputs == Inputs::unstated || inputs == inputs_;
}

bool TunableOperation::is_mixture_of_experts() const {
  return fields().has(kFieldExperts) && fields().has("topk");
}

Call TunableOperation::call_for(const Problem& problem) const {
  const std::lock_guard lock(mutex_);
  const auto [place, fresh] = places_.try_emplace(problem.key, static_cast<std::int32_t>(keys_.size()));
  if (fresh) keys_.push_back(problem.key);
  return {.m = problem.m,
          .n = problem.key.integer(kFieldN, 1),
          .k = problem.key.integer(kFieldK, 1),
          .dtype = parse_dtype(problem.key.find(kFieldDType).value_or("bf16")),
          .own_fields = {place->second}};
}

ProblemKey TunableOperation::key_for(const Call& call) const {
  const std::lock_guard lock(mutex_);
  return keys_.at(call.own_fields[0]);
}

Work TunableOperation::work(const Call& call) const {
  const auto [m, n, k] = std::array{1.0 * call.m, 1.0 * call.n, 1.0 * call.k};
  const double element_bytes = dtype_bits(call.dtype) / 8.0;
  if (!is_mixture_of_experts())
    return {.bytes = (m * k + n * k + m * n) * element_bytes, .flops = 2 * m * n * k};
  // Each expert has a gate, an up and a down projection.
  const ProblemKey key = key_for(call);
  const double rows = m * static_cast<double>(key.integer("topk", 1));
  const double experts = std::min(rows, static_cast<double>(key.integer(kFieldExperts, 1)));
  const double weight_bytes = key.find("quant") == "fp8_w8a8" ? 1 : element_bytes;
  return {.bytes = 2 * m * k * element_bytes + 3 * experts * n * k * weight_bytes, .flops = 6 * rows * n * k};
}

std::variant<Shape, std::string> TunableOperation::shape_at(const ModelLayer& layer) const {
  Shape shape = layer.shape;
  if (!is_mixture_of_experts()) {
    if (shape.groups > 1 && !fields().has(kFieldGroups)) return "the kernel has no field named groups";
    return shape;
  }
  if (!layer.experts) return "the kernel is for experts";
  shape.n = layer.experts->inner;
  shape.k = layer.experts->hidden;
  shape.family = fmt::format(" {}={}", kFieldExperts, *std::exchange(shape.groups, 1));
  if (layer.experts->per_token > 0) shape.family += fmt::format(" topk={}", layer.experts->per_token);
  const bool has_blocks = shape.inputs == Inputs::fp8_block_scaled;
  if (fields().has("quant") && (has_blocks || shape.inputs == Inputs::fp8_row_scaled))
    shape.family += " quant=fp8_w8a8";
  if (fields().has(kFieldBlockN) && fields().has(kFieldBlockK) && has_blocks)
    shape.family += fmt::format(" {1}={0} {2}={0}", kFp8Block, kFieldBlockN, kFieldBlockK);
  return shape;
}

std::vector<Shape> TunableOperation::suite() const { return default_family().operation->suite(); }

}  // namespace tilesweep::tunable
