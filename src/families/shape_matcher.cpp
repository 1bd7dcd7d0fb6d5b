#include "families/shape_matcher.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>

#include "families/gemm/gemm.h"
#include "problem/extents.h"
#include "problem/text.h"

namespace tilesweep {
namespace {

bool takes_dtype(const Family& family, DType dtype) {
  return std::ranges::count(family.operation->fields().dtypes(), dtype) > 0;
}

// `name` is the family that the shape states, or empty.
bool computes_shape(const Family& family, const Shape& shape, std::string_view name) {
  if (!family.operation->takes(shape.inputs)) return false;
  const bool has_groups = family.operation->fields().has(kFieldGroups);
  if (!name.empty())
    return lower_case(name) == lower_case(family.name) && (has_groups || shape.groups.value_or(1) == 1);
  return !shape.groups || has_groups == (*shape.groups > 1);
}

const Family* bundled_family_for(const Shape& shape, std::string_view name) {
  for (const Family& family : bundled_families()) {
    if (computes_shape(family, shape, name) && (family.operation->traits().is_product || !name.empty()))
      return &family;
  }
  return nullptr;
}

// Why none of the family's kernels would take a problem, on any architecture.
std::optional<std::string> why_none_takes(const Family& family, Problem problem) {
  problem.m = std::max<std::int64_t>(problem.m, 1);
  const Call call = family.call_for(problem);
  if (call.m > kMaxExtent) return fmt::format("all groups have more than {} rows", kMaxExtent);
  std::optional<std::string> reason = family.operation->why_invalid(call);
  if (reason) return reason;
  for (const auto& space : family.spaces) {
    reason = space->why_unsupported(call);
    if (!reason) break;
  }
  return reason;
}

}  // namespace

ShapeMatcher::ShapeMatcher(const WorkloadRequest& request, const Family* chosen) : chosen_(chosen) {
  const KeyFields& fields = usual_family().operation->fields();
  settings_ = fields.read_settings(request.set, usual_family().name);

  if (request.dtype) {
    dtype_ = recognise_dtype(*request.dtype);
    if (!dtype_) throw UsageError("--dtype is {}: use bf16, fp16 or fp32", excerpt(*request.dtype));
    add_shorthand(kFieldDType, std::string(dtype_name(*dtype_)));
  } else if (const auto dtype = settings_.find(kFieldDType)) {
    dtype_ = parse_dtype(*dtype);
  }
  // Each family settles it for itself, in dtype_for.
  settings_ = settings_.without({kFieldDType});

  if (request.bias) add_shorthand(kFieldBias, "true");
  if (request.groups) {
    const std::int64_t groups = parse_extent(*request.groups, "--groups");
    if (groups > 1 && !fields.has(kFieldGroups))
      throw UsageError("--groups needs a grouped family, such as --family {}", kGroupedGemmA16W16);
    add_shorthand(kFieldGroups, std::to_string(groups));
  }
  if (chosen_ != nullptr) dtype_for(*chosen_);
}

void ShapeMatcher::add_shorthand(const char* field, std::string value) {
  if (settings_.find(field).value_or(value) != value)
    throw UsageError("--{0} and --set {0} contradict each other", field);
  settings_ = settings_.with(ProblemKey({{field, std::move(value)}}));
}

std::optional<DType> ShapeMatcher::dtype_for(const Family& family) const {
  if (!dtype_ || dtype_ == family.operation->traits().fixed_dtype) return std::nullopt;
  if (takes_dtype(family, *dtype_)) return dtype_;
  if (dtype_ == DType::fp8)
    throw UsageError("--dtype fp8 needs --family {} or {}", kGemmA8W8, kGemmA8W8Blockscale);
  std::vector<std::string_view> names;
  std::ranges::transform(family.operation->fields().dtypes(), std::back_inserter(names), dtype_name);
  throw UsageError("--dtype is {}, but {} takes {}", dtype_name(*dtype_), family.name,
                   fmt::join(names, " or "));
}

ProblemKey ShapeMatcher::key_for(const Family& family, const Shape& shape, const ProblemKey& stated) const {
  const KeyFields& known = family.operation->fields();
  // The output of an operation that has no N is M x K, and a list may say so.
  const bool repeats_k = shape.n == shape.k && !known.has(kFieldN);
  std::vector<ProblemKey::Field> fields =
      family.operation->fields_of_extents(repeats_k ? 1 : shape.n, shape.k);
  std::ranges::move(stated.fields(), std::back_inserter(fields));
  if (shape.dtype) fields.push_back({kFieldDType, std::string(dtype_name(*shape.dtype))});
  if (shape.groups && known.has(kFieldGroups))
    fields.push_back({kFieldGroups, std::to_string(*shape.groups)});
  if (shape.bias.value_or(settings_.find(kFieldBias) == "true")) fields.push_back({kFieldBias, "true"});

  for (ProblemKey::Field& setting : settings_.fields()) {
    const bool unsaid = std::ranges::count(fields, setting.name, &ProblemKey::Field::name) == 0;
    if (unsaid && setting.name != kFieldBias && known.has(setting.name)) fields.push_back(std::move(setting));
  }
  return known.make_key(fields);
}

ShapeMatcher::Match ShapeMatcher::match(const Shape& shape) const {
  if (!shape.unservable.empty()) return shape.unservable;
  const std::string_view name = std::string_view(shape.family).substr(0, shape.family.find(' '));
  const Family* family =
      chosen_ != nullptr && computes_shape(*chosen_, shape, name) ? chosen_ : bundled_family_for(shape, name);
  if (family == nullptr && name.empty()) return "no bundled family computes such rows";
  if (family == nullptr) return fmt::format("no bundled family {} computes such rows", excerpt(shape.family));
  if (chosen_ != nullptr && family != chosen_)
    return fmt::format("meant for {}, not {}", family->name, chosen_->name);
  if (shape.dtype && !takes_dtype(*family, *shape.dtype))
    return fmt::format("{} does not take {}", family->name, dtype_name(*shape.dtype));

  Shape typed = shape;
  if (!typed.dtype) typed.dtype = dtype_for(*family);
  Problem problem{family->name, shape.m};
  try {
    problem.key =
        key_for(*family, typed, ProblemKey::parse(std::string_view(shape.family).substr(name.size())));
  } catch (const UsageError& error) {
    return error.what();
  }
  if (auto reason = why_none_takes(*family, problem)) return *reason;
  return problem;
}

ShapeMatcher::Match ShapeMatcher::match_typed(const Shape& shape) const {
  Match found = match(shape);
  const auto* const problem = std::get_if<Problem>(&found);
  if (problem == nullptr) return found;
  for (const auto& [name, value] : settings_.fields()) {
    const KeyField* const field = usual_family().operation->fields().find(name);
    if (field != nullptr && problem->key.find(name).value_or(field->default_value) != value)
      return fmt::format("it contradicts --set {}={}", name, value);
  }
  return found;
}

ShapeMatcher::Match ShapeMatcher::match_layer(ModelLayer layer) const {
  Shape& product = layer.shape;
  if (!product.unservable.empty()) return product.unservable;
  if (dtype_ || (product.dtype && !takes_dtype(usual_family(), *product.dtype))) product.dtype.reset();
  product.groups = product.groups.value_or(1);
  const std::variant<Shape, std::string> shape = usual_family().operation->shape_at(layer);
  if (const auto* reason = std::get_if<std::string>(&shape)) return *reason;
  return match(std::get<Shape>(shape));
}

}  // namespace tilesweep
