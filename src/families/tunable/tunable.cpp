#include "families/tunable/tunable.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>

#include "families/manifest/members.h"
#include "families/tunable/operation.h"
#include "launch/cluster.h"
#include "support/hash.h"

namespace tilesweep {
namespace tunable {
namespace {

using manifest::Expression;
using manifest::Sizes;

constexpr std::size_t kMostCombinations = 1'000'000;
constexpr std::string_view kNumCtas = "num_ctas";
constexpr std::string_view kCtasPerCga = "ctas_per_cga";

// The CTAs in a cluster, if the parameter asks for one. Throws UsageError if no GPU has such a cluster.
std::int64_t cluster_size(const Parameter& parameter, int value) {
  if (parameter.name != kNumCtas && parameter.name != kCtasPerCga) return 1;
  const nlohmann::json given = parameter.spell(value);
  if (given.is_null()) return 1;
  if (parameter.name == kNumCtas) {
    if (!given.is_number_integer()) throw UsageError("{} is not a whole number", given.dump());
    return with_clusters({}, {.num_ctas = given.get<std::int64_t>()}).cluster.volume();
  }
  if (!given.is_array() || given.size() != 3 ||
      !std::ranges::all_of(given, &nlohmann::json::is_number_integer))
    throw UsageError("{} is not three whole numbers, such as (2, 1, 1)", given.dump());
  const Dim3 shape{given[0].get<std::int64_t>(), given[1].get<std::int64_t>(), given[2].get<std::int64_t>()};
  return with_clusters({.grid = shape}, {.ctas_per_cga = shape}).cluster.volume();
}

void check_clusters(const std::vector<Parameter>& parameters) {
  const auto has = [&](std::string_view name) {
    return std::ranges::count(parameters, name, &Parameter::name) > 0;
  };
  if (has(kNumCtas) && has(kCtasPerCga)) throw UsageError("params: name ctas_per_cga or num_ctas, not both");
  for (const Parameter& parameter : parameters) {
    try {
      for (const int value : parameter.values) cluster_size(parameter, value);
    } catch (const UsageError& error) {
      throw UsageError("params.{}: {}", parameter.name, error.what());
    }
  }
}

// Of other vendors' devices, the kernel's own compiler is the judge.
bool lacks_clusters(std::string_view arch) {
  int capability = 0;
  if (!arch.starts_with("sm")) return false;
  std::from_chars(arch.data() + 2, arch.data() + arch.size(), capability);
  return capability < 90;
}

class TunableSpace final : public SearchSpace {
 public:
  TunableSpace(const nlohmann::json& description, std::shared_ptr<const Operation> operation,
               const manifest::IsField& is_field)
      : operation_(std::move(operation)),
        name_(description.at("family")),
        hash_(content_hash(description.at("source_hash").get<std::string>()).substr(0, 16)),
        parameters_(manifest::read_parameters(description.at("params"), kMostCombinations)),
        constraints_(manifest::read_expressions(description, "constraints", parameters_, is_field)),
        shared_memory_(manifest::read_expressions(description, "shared_memory", parameters_, is_field)),
        legal_(all_combinations(parameters_)) {
    check_clusters(parameters_);
    for (Parameter& parameter : parameters_) parameter.open = description.at("has_default");
    for (const Expression& constraint : constraints_) {
      if (constraint.uses_shape()) continue;
      std::erase_if(legal_, [&](const Values& values) { return constraint(values, {}) == 0; });
      if (legal_.empty())
        throw UsageError("{}: \"{}\" leaves no config", constraint.field(), constraint.text());
    }
  }

  std::shared_ptr<const ShapeConstraints> shape_constraints() const {
    return std::make_shared<ShapeConstraints>(parameters_, constraints_);
  }

  std::string_view name() const override { return name_; }
  Origin origin() const override { return Origin::user; }
  bool runs_on(std::string_view /*arch*/) const override { return true; }
  std::string hash() const override { return hash_; }
  const std::vector<Parameter>& parameters() const override { return parameters_; }

  std::optional<ConfigError> check_config(const Values& values, std::string_view arch) const override {
    for (const Expression& constraint : constraints_) {
      if (constraint.uses_shape() || constraint(values, {}) != 0) continue;
      return ConfigError{fmt::format("{}", fmt::join(constraint.parameters(), ", ")),
                         "breaks the constraint " + constraint.text()};
    }
    return check_cluster(values, arch);
  }

  std::optional<std::string> why_unsupported(const Call& call) const override {
    const Sizes sizes = sizes_of(call);
    if (std::ranges::any_of(legal_,
                            [&](const Values& values) { return broken_by(values, sizes) == nullptr; }))
      return std::nullopt;
    return fmt::format("no config meets the constraints, such as {}",
                       broken_by(legal_.front(), sizes)->text());
  }

  std::vector<Values> candidates(const Call& call, const DeviceInfo& device) const override {
    const Sizes sizes = sizes_of(call);
    const bool is_limited = !shared_memory_.empty() && device.shared_bytes > 0;
    std::vector<Values> suited;
    std::ranges::copy_if(legal_, std::back_inserter(suited), [&](const Values& values) {
      return broken_by(values, sizes) == nullptr && !check_cluster(values, device.arch) &&
             (!is_limited || shared_memory_.front()(values, sizes) <= device.shared_bytes);
    });
    return suited;
  }

  double estimate_us(const Values&, const Call&, const DeviceInfo&) const override { return 0; }
  Values default_values(std::int64_t, std::string_view) const override { return legal_.front(); }

  // Which calls share a compile shows only on a device, so KernelProvider::compile_id knows better.
  std::optional<std::string> compile_id(const Values& values, const Call& call) const override {
    return fmt::format("{} {} {}", call.m, call.own_fields[0], fmt::join(values, ","));
  }

 private:
  Sizes sizes_of(const Call& call) const { return Sizes(Problem{name_, call.m, operation_->key_for(call)}); }

  const Expression* broken_by(const Values& values, const Sizes& sizes) const {
    const auto found = std::ranges::find_if(constraints_, [&](const Expression& constraint) {
      return constraint.uses_shape() && constraint(values, sizes) == 0;
    });
    return found == constraints_.end() ? nullptr : &*found;
  }

  std::optional<ConfigError> check_cluster(const Values& values, std::string_view arch) const {
    for (std::size_t i = 0; i < values.size(); ++i) {
      try {
        if (cluster_size(parameters_[i], values[i]) > 1 && lacks_clusters(arch))
          return ConfigError{parameters_[i].name, fmt::format("asks for clusters, which {} lacks", arch)};
      } catch (const UsageError& error) {
        return ConfigError{parameters_[i].name, fmt::format("is illegal: {}", error.what())};
      }
    }
    return std::nullopt;
  }

  std::shared_ptr<const Operation> operation_;
  std::string name_;
  std::string hash_;
  std::vector<Parameter> parameters_;
  std::vector<Expression> constraints_;
  std::vector<Expression> shared_memory_;  // One, or none.
  std::vector<Values> legal_;              // Under the constraints that hold whatever the shape.
};

}  // namespace
}  // namespace tunable

UserKernel read_tunable(const std::string& file, const nlohmann::json& description,
                        const std::optional<std::vector<std::string>>& settings) {
  try {
    const std::string name = description.at("family");
    manifest::check_family_name(name);
    const nlohmann::json& declared = description.at("fields");
    const auto operation = std::make_shared<tunable::TunableOperation>(
        tunable::key_fields(declared, settings.value_or(std::vector<std::string>())),
        description.value("weights", ""));
    const auto is_field = [&](std::string_view field) {
      return operation->fields().has(field) || (declared.is_null() && !settings);
    };
    const auto space = std::make_shared<tunable::TunableSpace>(description, operation, is_field);
    return {file, {name, operation, {space}}, space->shape_constraints()};
  } catch (const UsageError& error) {
    throw UsageError("{}: {}", file, error.what());
  }
}

}  // namespace tilesweep
