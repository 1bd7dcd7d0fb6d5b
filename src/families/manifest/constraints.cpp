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

// Constraints name nothing of a call but M, N and K.
Call extents_of(const Problem& problem) {
  return {.m = problem.m, .n = problem.key.integer(kFieldN, 1), .k = problem.key.integer(kFieldK, 1)};
}

std::optional<int> number_of(const nlohmann::json& spelling) {
  if (spelling.is_boolean()) return spelling.get<bool>() ? 1 : 0;
  return spelling.is_number_integer() ? std::optional(spelling.get<int>()) : std::nullopt;
}

const manifest::Expression* first_broken(const std::vector<manifest::Expression>& constraints,
                                         const Values& values, const Call& call) {
  const auto found = std::ranges::find_if(constraints, [&](const manifest::Expression& constraint) {
    try {
      return constraint(values, call) == 0;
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
  const Call call = extents_of(problem);
  return std::ranges::any_of(
      distinct_, [&](const Values& values) { return first_broken(on_shape_, values, call) == nullptr; });
}

std::optional<std::int64_t> ShapeConstraints::first_not_taken(const Problem& layer) const {
  for (Problem problem = with_m(layer, 1); depends_on_shape() && problem.m != 0;
       problem.m = next_tested(problem.m, {})) {
    if (!takes(problem)) return problem.m;
  }
  return std::nullopt;
}

std::optional<ShapeConstraints::Violation> ShapeConstraints::shape_violation(const Values& values,
                                                                             const Problem& layer,
                                                                             const Bucket& range) const {
  if (!depends_on_shape()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  Call call = extents_of(layer);
  const auto [known, fresh] = violations_.try_emplace({values, {call.n, call.k, range.low, range.high}});

  for (call.m = range.low; fresh && call.m != 0; call.m = next_tested(call.m, range)) {
    const manifest::Expression* const broken = first_broken(on_shape_, values, call);
    if (broken != nullptr && !broken->parameters().empty() && takes(with_m(layer, call.m)))
      return known->second = Violation{call.m, broken->text()};
  }
  return known->second;
}

std::optional<ShapeConstraints::Violation> ShapeConstraints::first_violation(const nlohmann::json& config,
                                                                             const Problem& layer,
                                                                             const Bucket& range) const {
  Values values;
  for (const Parameter& parameter : parameters_) {
    const auto given = config.find(parameter.name);
    const std::optional<int> value = given == config.end() ? std::nullopt : number_of(*given);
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
