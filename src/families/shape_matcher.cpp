#include "families/shape_matcher.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "problem/extents.h"
#include "problem/text.h"

namespace tilesweep {
namespace {

constexpr std::int64_t kDefaultGroups = 8;

bool takes_dtype(const Family& family, DType dtype) {
  return std::ranges::find(family.dtypes, dtype) != family.dtypes.end();
}

bool takes_inputs(const Operation& operation, Inputs inputs) {
  switch (inputs) {
    case Inputs::unscaled:
      return operation.scaling == Scaling::none;
    case Inputs::fp8:
      return operation.scaling != Scaling::none;
    case Inputs::fp8_row_scaled:
      return operation.scaling == Scaling::row;
    case Inputs::fp8_block_scaled:
      return operation.scaling == Scaling::block;
    case Inputs::unstated:
      break;
  }
  return true;
}

bool computes_shape(const Family& family, const Shape& shape) {
  if (!takes_inputs(family.operation, shape.inputs)) return false;
  if (!shape.family.empty()) {
    return lower_case(shape.family) == lower_case(family.name) &&
           (family.operation.grouped || shape.groups.value_or(1) == 1);
  }
  return !shape.groups || family.operation.grouped == (*shape.groups > 1);
}

const Family* bundled_family_for(const Shape& shape) {
  for (const Family& family : bundled_families()) {
    if (computes_shape(family, shape) && (!family.operation.quantize || !shape.family.empty()))
      return &family;
  }
  return nullptr;
}

// Why none of the family's kernels would take a problem, on any architecture.
std::optional<std::string> why_none_takes(const Family& family, Problem problem) {
  problem.m = std::max<std::int64_t>(problem.m, 1);
  if (problem.m > kMaxExtent / problem.groups)
    return fmt::format("all groups have more than {} rows", kMaxExtent);
  std::optional<std::string> reason;
  for (const auto& kernel : family.kernels) {
    reason = kernel->why_unsupported(dense_call(problem, family.operation));
    if (!reason) break;
  }
  return reason;
}

}  // namespace

ShapeMatcher::ShapeMatcher(const WorkloadRequest& request, const Family* own_family)
    : chosen_(own_family), bias_(request.bias) {
  if (request.family && own_family == nullptr) chosen_ = &family_named(*request.family);
  if (request.family && lower_case(*request.family) != lower_case(chosen_->name)) {
    throw UsageError("--family is {}, but the kernel's manifest is for {}", excerpt(*request.family),
                     chosen_->name);
  }
  if (request.dtype) dtype_ = recognise_dtype(*request.dtype);
  if (request.dtype && !dtype_)
    throw UsageError("--dtype is {}: use bf16, fp16 or fp32", excerpt(*request.dtype));
  if (request.groups) groups_ = parse_extent(*request.groups, "--groups");
  if (groups_ > 1 && !default_family().operation.grouped) {
    throw UsageError("--groups needs a grouped family, such as --family {}", kGroupedGemmA16W16);
  }
  if (chosen_ != nullptr) dtype_for(*chosen_);
}

const Family& ShapeMatcher::default_family() const {
  return chosen_ != nullptr ? *chosen_ : family_named(kGemmA16W16);
}

DType ShapeMatcher::dtype_for(const Family& family) const {
  const bool fp8_family = family.operation.scaling != Scaling::none || family.operation.quantize;
  if (!dtype_ || (dtype_ == DType::fp8 && fp8_family)) return family.dtypes.front();
  if (takes_dtype(family, *dtype_)) return *dtype_;
  if (dtype_ == DType::fp8)
    throw UsageError("--dtype fp8 needs --family {} or {}", kGemmA8W8, kGemmA8W8Blockscale);
  std::vector<std::string_view> names(family.dtypes.size());
  std::ranges::transform(family.dtypes, names.begin(), dtype_name);
  throw UsageError("--dtype is {}, but {} takes {}", dtype_name(*dtype_), family.name,
                   fmt::join(names, " or "));
}

std::variant<Problem, std::string> ShapeMatcher::match(const Shape& shape) const {
  if (!shape.unservable.empty()) return shape.unservable;
  const Family* family =
      chosen_ != nullptr && computes_shape(*chosen_, shape) ? chosen_ : bundled_family_for(shape);
  if (family == nullptr && shape.family.empty()) return "grouped FP8 GEMMs need block scales";
  if (family == nullptr) return fmt::format("no bundled family {} computes such rows", excerpt(shape.family));
  if (chosen_ != nullptr && family != chosen_)
    return fmt::format("meant for {}, not {}", family->name, chosen_->name);
  if (shape.dtype && !takes_dtype(*family, *shape.dtype)) {
    return fmt::format("{} does not take {}", family->name, dtype_name(*shape.dtype));
  }

  Problem problem{.family = family->name,
                  .dtype = shape.dtype ? *shape.dtype : dtype_for(*family),
                  .m = shape.m,
                  .n = shape.n,
                  .k = shape.k,
                  .bias = shape.bias.value_or(bias_)};
  if (family->operation.grouped) problem.groups = shape.groups.value_or(groups_.value_or(kDefaultGroups));
  if (family->operation.quantize && problem.n == problem.k) problem.n = 1;
  if (auto reason = why_none_takes(*family, problem)) return *reason;
  return problem;
}

std::variant<Problem, std::string> ShapeMatcher::match_layer(Shape layer) const {
  if (dtype_ || (layer.dtype && !takes_dtype(default_family(), *layer.dtype))) layer.dtype.reset();
  layer.groups = layer.groups.value_or(1);
  // The activations that enter a layer are quantised to suit its weights.
  if (default_family().operation.quantize && layer.inputs != Inputs::unscaled && layer.unservable.empty()) {
    return match({.m = layer.m,
                  .n = layer.inputs == Inputs::fp8_block_scaled ? kScaleBlock : 1,
                  .k = layer.k,
                  .dtype = layer.dtype});
  }
  if (default_family().operation.quantize && layer.unservable.empty()) return "its input is not quantised";
  return match(layer);
}

}  // namespace tilesweep
