#include "families/manifest/constraints.h"

#include <algorithm>

#include "support/error.h"

namespace tilesweep {
namespace {

constexpr std::int64_t kTestedInFull = 16384;
constexpr std::int64_t kTestedInARow = 64;

// The M to test after `m`, or 0 if there is none.
std::int64_t next_tested(std::int64_t m, const Bucket& range) {
  const std::int64_t last = std::min(range.high, kMaxExtent);
  if (m >= last) return 0;
  const std::int64_t tested = m + 1 - range.low;
  if (tested < kTestedInFull || tested % kTestedInFull != kTestedInARow) return m + 1;
  return std::max(m + 1, std::min(range.low + 2 * (tested - kTestedInARow), last - kTestedInARow));
}

// Absent for a value that arithmetic has no use for, unless the parameter lists it.
std::optional<int> number_of(const Parameter& parameter, const nlohmann::json& spelling) {
  return spelling.is_boolean() || spelling.is_number_integer() ? value_code(spelling)
                                                               : parameter.read(spelling);
}

const manifest::Expression* first_broken(const std::vector<manifest::Expression>& constraints,
                                         const Values& values, const manifest::Sizes& sizes) {
  const auto found = std::ranges::find_if(constraints, [&](const manifest::Expression& constraint) {
    try {
      return constraint(values, sizes) == 0;
    } catch (const UsageError&) {
      return true;  // It has no value there, as after a division by zero.
    }
  });
  return found == constraints.end() ? nullptr : &*found;
}

bool any_names(const std::vector<manifest::Expression>& constraints, const Parameter& parameter) {
  return std::ranges::any_of(constraints, [&](const manifest::Expression& constraint) {
    return std::ranges::count(constraint.parameters(), parameter.name) > 0;
  });
}

}  // namespace

ShapeConstraints::ShapeConstraints(std::vector<Parameter> parameters,
                                   const std::vector<manifest::Expression>& constraints)
    : parameters_(std::move(parameters)), legal_(all_combinations(parameters_)) {
  for (const manifest::Expression& constraint : constraints)
    (constraint.uses_shape() ? on_shape_ : on_values_).push_back(constraint);
  depends_on_m_ = std::ranges::any_of(on_shape_, &manifest::Expression::uses_m);
  // Those on the shape alone come first, since they settle an M for every config.
  std::ranges::stable_partition(on_shape_,
                                [](const manifest::Expression& one) { return one.parameters().empty(); });
  for (const Parameter& parameter : parameters_) bears_on_shape_.push_back(any_names(on_shape_, parameter));
  std::erase_if(legal_,
                [this](const Values& values) { return first_broken(on_values_, values, {}) != nullptr; });
  for (const Values& values : legal_) distinct_.insert(shape_values(values));
}

std::string ShapeConstraints::text() const {
  nlohmann::json members{{"params", nlohmann::json::object()}, {"constraints", nlohmann::json::array()}};
  for (const Parameter& parameter : parameters_) members["params"][parameter.name] = parameter.spellings;
  for (const auto* kind : {&on_values_, &on_shape_}) {
    for (const manifest::Expression& constraint : *kind) members["constraints"].push_back(constraint.text());
  }
  return members.dump();
}

Values ShapeConstraints::shape_values(Values values) const {
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = bears_on_shape_[i] ? values[i] : 0;
  return values;
}

bool ShapeConstraints::takes(const Problem& problem) const {
  const manifest::Sizes sizes(problem);
  return std::ranges::any_of(
      distinct_, [&](const Values& values) { return first_broken(on_shape_, values, sizes) == nullptr; });
}

std::optional<std::int64_t> ShapeConstraints::first_not_taken(const Problem& layer) const {
  for (Problem problem = with_m(layer, 1); depends_on_shape() && problem.m != 0;
       problem.m = depends_on_m_ ? next_tested(problem.m, {}) : 0) {
    if (!takes(problem)) return problem.m;
  }
  return std::nullopt;
}

std::optional<ShapeConstraints::Violation> ShapeConstraints::shape_violation(const Values& values,
                                                                             const Problem& layer,
                                                                             const Bucket& range) const {
  if (!depends_on_shape()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  manifest::Sizes sizes(layer);
  const auto [known, fresh] = violations_.try_emplace({values, layer.key, range.low, range.high});

  for (sizes.m = range.low; fresh && sizes.m != 0;
       sizes.m = depends_on_m_ ? next_tested(sizes.m, range) : 0) {
    const manifest::Expression* const broken = first_broken(on_shape_, values, sizes);
    if (broken != nullptr && !broken->parameters().empty() && takes(with_m(layer, sizes.m)))
      return known->second = Violation{sizes.m, broken->text()};
  }
  return known->second;
}

std::optional<ShapeConstraints::Violation> ShapeConstraints::first_violation(const nlohmann::json& config,
                                                                             const Problem& layer,
                                                                             const Bucket& range) const {
  Values values;
  for (const Parameter& parameter : parameters_) {
    const auto given = config.find(parameter.name);
    const std::optional<int> value = given == config.end() ? std::nullopt : number_of(parameter, *given);
    if (!value && (any_names(on_shape_, parameter) || any_names(on_values_, parameter)))
      return Violation{range.low, "on " + parameter.name};
    values.push_back(value.value_or(0));
  }
  if (const manifest::Expression* broken = first_broken(on_values_, values, {}))
    return Violation{range.low, broken->text()};
  return shape_violation(shape_values(std::move(values)), layer, range);
}

bool ShapeConstraints::allows_any(const Problem& layer, const Bucket& range) const {
  return std::ranges::any_of(distinct_,
                             [&](const Values& values) { return !shape_violation(values, layer, range); });
}

std::vector<nlohmann::json> ShapeConstraints::configs() const {
  std::vector<nlohmann::json> all;
  for (const Values& values : legal_) {
    nlohmann::json& config = all.emplace_back(nlohmann::json::object());
    for (std::size_t i = 0; i < values.size(); ++i)
      config[parameters_[i].name] = parameters_[i].spell(values[i]);
  }
  return all;
}

}  // namespace tilesweep
