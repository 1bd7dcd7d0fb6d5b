#include "families/family.h"

#include <fmt/ranges.h>
#include <strings.h>

#include <algorithm>
#include <limits>

#include "support/hash.h"

namespace tilesweep {
namespace {

constexpr const char* kKernelKey = "kernel";

bool is_named_in_configs(const SearchSpace& kernel) { return kernel.origin() != Origin::user; }

std::string allowed_values(const Parameter& parameter) {
  if (parameter.values.empty()) return "the whole numbers from 0 up";
  std::vector<std::string> spelt;
  spelt.reserve(parameter.values.size());
  for (const int value : parameter.values) spelt.push_back(parameter.spell(value).dump());
  return fmt::format("{}", fmt::join(spelt, ", "));
}

std::string hash_entry(const SearchSpace& kernel) {
  if (kernel.origin() == Origin::user) return content_hash(kernel.hash()).substr(0, 16);
  return fmt::format("{}:{}", kernel.name(), kernel.hash());
}

std::vector<Config> candidates_of(const Family& family, bool vendors, const Call& call,
                                  const DeviceInfo& device) {
  std::vector<Config> configs;
  for (const SearchSpace* kernel : family.spaces_for(device.arch, call)) {
    if ((kernel->origin() == Origin::vendor) != vendors || !kernel->is_installed()) continue;
    for (Values& values : kernel->candidates(call, device)) configs.push_back({kernel, std::move(values)});
  }
  return configs;
}

Values read_values(const SearchSpace& kernel, const nlohmann::json& config,
                   std::vector<ConfigError>& errors) {
  const std::vector<Parameter>& parameters = kernel.parameters();
  for (const auto& item : config.items()) {
    const std::string& key = item.key();
    const bool known = key.starts_with('_') || (key == kKernelKey && is_named_in_configs(kernel)) ||
                       std::ranges::find(parameters, key, &Parameter::name) != parameters.end();
    if (!known) errors.push_back({key, "is not a parameter of this kernel"});
  }
  Values values;
  for (const Parameter& parameter : parameters) {
    const auto given = config.find(parameter.name);
    const std::optional<int> value = given == config.end() ? parameter.when_absent : parameter.read(*given);
    if (value) {
      values.push_back(*value);
    } else if (given == config.end()) {
      errors.push_back({parameter.name, "is missing; it is one of " + allowed_values(parameter)});
    } else {
      errors.push_back({parameter.name, fmt::format("is {}, but must be one of {}", given->dump(),
                                                    allowed_values(parameter))});
    }
  }
  return values;
}

}  // namespace

const Kernel& Config::kernel() const {
  const auto* const ours = dynamic_cast<const Kernel*>(space);
  if (ours == nullptr) throw Error("another program launches the kernel {}", space->name());
  return *ours;
}

nlohmann::json Config::to_json() const {
  nlohmann::json config = nlohmann::json::object();
  if (is_named_in_configs(*space)) config[kKernelKey] = space->name();
  const std::vector<Parameter>& parameters = space->parameters();
  for (std::size_t i = 0; i < parameters.size(); ++i)
    config[parameters[i].name] = parameters[i].spell(values.at(i));
  return config;
}

Problem Family::problem_for(const Call& call) const {
  return {name, ceil_div(call.m, call.rows_per_m()), operation->key_for(call)};
}

std::vector<const SearchSpace*> Family::spaces_for(std::string_view arch) const {
  std::vector<const SearchSpace*> found;
  for (const auto& kernel : spaces) {
    if (kernel->runs_on(arch)) found.push_back(kernel.get());
  }
  if (found.empty()) throw UsageError("{} has no kernel for {}", name, arch);
  return found;
}

std::vector<const SearchSpace*> Family::spaces_for(std::string_view arch, const Call& call) const {
  const std::vector<DType>& dtypes = operation->fields().dtypes();
  if (!dtypes.empty() && std::ranges::count(dtypes, call.dtype) == 0) {
    throw UsageError("{} does not take {}", name, dtype_name(call.dtype));
  }
  std::vector<const SearchSpace*> found = spaces_for(arch);
  std::string reason;
  std::erase_if(found, [&](const SearchSpace* kernel) {
    const auto why = kernel->why_unsupported(call);
    if (why) reason = *why;
    return why.has_value();
  });
  if (found.empty())
    throw UsageError("{} on {} cannot take {}x{}x{}: {}", name, arch, call.m, call.n, call.k, reason);
  return found;
}

std::string Family::hash(std::string_view arch) const {
  std::vector<std::string> entries;
  for (const SearchSpace* kernel : spaces_for(arch)) entries.push_back(hash_entry(*kernel));
  return fmt::format("{}", fmt::join(entries, ","));
}

bool is_current(const SearchSpace& kernel, std::string_view hash) {
  return fmt::format(",{},", hash).find(fmt::format(",{},", hash_entry(kernel))) != std::string::npos;
}

bool Family::is_unchanged(const std::string& config, std::string_view hash) const {
  const nlohmann::json json = nlohmann::json::parse(config, nullptr, false);
  const nlohmann::json named = json.is_object() ? json.value(kKernelKey, nlohmann::json("")) : nullptr;
  return std::ranges::any_of(spaces, [&](const auto& one) {
    return (!is_named_in_configs(*one) || named == one->name()) && is_current(*one, hash);
  });
}

std::variant<Config, std::vector<ConfigError>> Family::parse(const nlohmann::json& config,
                                                             std::string_view arch) const {
  const nlohmann::json named =
      config.is_object() ? config.value(kKernelKey, nlohmann::json()) : nlohmann::json();
  std::vector<std::string_view> names;
  for (const auto& kernel : spaces) {
    if (!kernel->runs_on(arch)) continue;
    names.push_back(kernel->name());
    if (is_named_in_configs(*kernel) && named != kernel->name()) continue;
    std::vector<ConfigError> errors;
    Values values = read_values(*kernel, config, errors);
    if (!errors.empty()) return errors;
    if (auto error = kernel->check_config(values, arch)) return std::vector{std::move(*error)};
    return Config{kernel.get(), std::move(values)};
  }
  return std::vector<ConfigError>{
      {kKernelKey,
       fmt::format("is {}, but the kernels of {} for {} are: {}", named.is_null() ? "missing" : named.dump(),
                   name, arch, names.empty() ? "none" : fmt::format("{}", fmt::join(names, ", ")))}};
}

std::vector<Config> Family::candidates(const Call& call, const DeviceInfo& device) const {
  return candidates_of(*this, false, call, device);
}

std::vector<Config> Family::vendor_candidates(const Call& call, const DeviceInfo& device) const {
  return candidates_of(*this, true, call, device);
}

Config Family::best_estimate(const Call& call, const DeviceInfo& device) const {
  Config best;
  double best_us = std::numeric_limits<double>::infinity();
  for (Config& config : candidates(call, device)) {
    const double us = config.space->estimate_us(config.values, call, device);
    if (us < best_us) {
      best_us = us;
      best = std::move(config);
    }
  }
  if (best.space == nullptr) throw UsageError("{} has no config for {}x{}x{}", name, call.m, call.n, call.k);
  return best;
}

Config Family::untuned_config(const Call& call, const DeviceInfo& device) const {
  const SearchSpace* const first = spaces_for(device.arch).front();
  if (first->origin() == Origin::vendor && !first->why_unsupported(call))
    return default_config(call.m, device.arch);
  return best_estimate(call, device);
}

std::optional<Config> Family::vendor_default(std::string_view arch) const {
  for (const auto& kernel : spaces) {
    if (kernel->origin() == Origin::vendor && kernel->runs_on(arch))
      return Config{kernel.get(), kernel->default_values(1, arch)};
  }
  return std::nullopt;
}

Config Family::default_config(std::int64_t m, std::string_view arch) const {
  const SearchSpace* kernel = spaces_for(arch).front();
  return {kernel, kernel->default_values(m, arch)};
}

const Family* find_family(std::string_view name) {
  const auto& families = bundled_families();
  const auto found = std::ranges::find(families, name, &Family::name);
  return found == families.end() ? nullptr : &found->get();
}

const Family& family_named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Family& family : bundled_families()) {
    if (strcasecmp(family.name.c_str(), std::string(name).c_str()) == 0) return family;
    names.push_back(family.name);
  }
  throw UsageError("unknown family '{}': use one of {}", name, fmt::join(names, ", "));
}

}  // namespace tilesweep
